"""A sweep says which of its runs have not learnt."""

from jaxrl_book.sweeps.diagnoses import summed_up


def test_runs_whose_diagnoses_differ_only_in_figures_share_a_line():
    found = {
        "a": "It fell from 1,200 to -3.5.",
        "b": None,
        "c": "Every episode earned 0.",
        "d": "It fell from 1e-06 to 7.",
    }
    expected = ["a: It fell from 1,200 to -3.5. Likewise d.", "c: Every episode earned 0."]
    assert summed_up(found) == expected


def test_a_large_sweep_names_a_few_and_counts_the_rest():
    found = dict.fromkeys("abcdefgh", "It fell.")
    assert summed_up(found) == ["a: It fell. Likewise b, c, d, e, f and 2 more."]


def test_the_command_says_it_once_for_all_seeds_whose_logs_can_be_read(command, tmp_path):
    flags = "--algo a2c_gae --env Counting-v0 --hidden-sizes 4 --steps 600 --num-envs 2 --seeds 3"
    status, out, _ = command("sweep", flags, "--out", tmp_path)
    (line,) = (line for line in out.splitlines() if "Every episode earned 3," in line)
    assert status == 0 and line.startswith("seed=0: ") and line.endswith("Likewise seed=1, seed=2.")

    (tmp_path / "seed=0/episodes.csv").unlink()
    (tmp_path / "seed=1/episodes.csv").write_text("my,notes\n1,2\n")
    status, out, err = command("sweep", "--resume", tmp_path)
    assert status == 0 and "seed=2: Every episode" in out and "Likewise" not in out
    assert "seed=1 cannot be diagnosed" in err
