"""Each figure beside its baseline from the same run. `make benchmark` runs them."""
