"""The stages of a run, one for each Snakemake rule: prepare, infer, watch, score and summarize."""
