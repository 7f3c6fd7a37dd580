"""Use a trained run: act, evaluate, record and export."""
