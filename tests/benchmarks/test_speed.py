from benchmarks import first_result, suite


def test_a_whole_process_is_compared_with_the_peers_of_the_same_seed(page, monkeypatch):
    def run(seconds):
        return {"seconds": seconds, "steps": 1000, "score": 500}

    waits = iter([10, 2, 20, 4, 30, 40])  # without a cache and with one, seed by seed
    monkeypatch.setattr(first_result, "ours", lambda *_: run(next(waits)))
    monkeypatch.setattr(first_result, "theirs", lambda seed: run([30, 20, 60][seed]))
    monkeypatch.setattr("sys.argv", ["first_result"])
    page.write_text("<!-- first_result --><!-- /first_result -->")
    first_result.main()
    rows = [line.split(" | ") for line in page.read_text().splitlines()[3:-1]]
    assert [(row[1], row[-1]) for row in rows] == [
        ("10.0; 20.0; 30.0", "**2.0x** |"),
        ("2.0; 4.0; 40.0", "**5.0x** |"),
        ("30.0; 20.0; 60.0", " |"),
    ]


def test_a_race_names_its_cpu_only_if_the_races_had_several(page):
    def race(work, cpu):
        turns = {"steps": [10], "updates": [1], "seconds": [1], "cold_seconds": 2, "peak_mb": 1}
        return {contender.name: turns for contender in suite.RACES[work]} | {"cpu": cpu}

    one, other = "Replay, uniform", "Replay, prioritized"
    for cpu, title in (("Z80", one), ("6502", f"{one} (Z80)")):
        page.write_text("<!-- speed --><!-- /speed --><!-- versions --><!-- /versions -->")
        suite.publish({one: race(one, "Z80"), other: race(other, cpu), "machine": {}}, quick=False)
        assert f"| {title} | 300k frames |" in page.read_text()
