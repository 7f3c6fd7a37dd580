"""Many runs: every seed at every point of a grid."""
