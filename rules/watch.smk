rule watch:
    """Runs beside inference: it has no edge to it, and takes neither a core nor a cluster slot."""
    input:
        driver.plan_jobs,
    output:
        touch(results.watched),
    log:
        results.log("watch"),
    retries: 0
    localrule: True
    conda:
        driver.conda_env
    threads: 0
    resources:
        _nodes=0,
    params:
        evalmake_job="watch",
    shell:
        'exec "$EVALMAKE_PYTHON" "$EVALMAKE_SCRIPTS/watch.py" {params.evalmake_job} > {log:q} 2>&1'
