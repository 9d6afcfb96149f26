rule summarize:
    """Scores whatever the watcher did not, then writes the tables."""
    input:
        inferred=driver.inferred(),
        scored=driver.scored,
        watched=[results.watched] if plan.config.watching else driver.decided(),
    output:
        [report(str(path), category="evalmake") for path in results.summaries],
    log:
        results.log("summarize"),
    retries: 0
    localrule: True
    conda:
        driver.conda_env
    params:
        evalmake_job="summarize",
    shell:
        'exec "$EVALMAKE_PYTHON" "$EVALMAKE_SCRIPTS/summarize.py" {params.evalmake_job} > {log:q} 2>&1'
