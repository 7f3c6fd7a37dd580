"""Search for a learning rate with Optuna (`pip install optuna`), and prune the poor trials."""

import optuna

import jaxrl_book as jrl


def objective(trial: optuna.Trial) -> float:
    def report(progress: jrl.Progress) -> None:
        if progress.evaluation:
            mean = sum(progress.evaluation) / len(progress.evaluation)
            trial.report(mean, progress.env_steps // EVAL_EVERY)
            if trial.should_prune():
                raise jrl.StopTraining("pruning")

    agent = jrl.agents.PPO(learning_rate=trial.suggest_float("learning_rate", 1e-7, 1e-2, log=True))
    run = jrl.fit(
        agent, "CartPole-v1", steps=12_000, eval_every=EVAL_EVERY, hook=report, quiet=True
    )
    if "stopped_by" in run.summary:
        raise optuna.TrialPruned
    return run.summary["evaluation"]["mean_return"]


EVAL_EVERY = 6_000
study = optuna.create_study(
    direction="maximize",
    sampler=optuna.samplers.TPESampler(seed=0),
    pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
)
study.enqueue_trial({"learning_rate": 1e-3})  # the default, for the others to beat
study.optimize(objective, n_trials=3)
print(study.best_params, study.best_value)
