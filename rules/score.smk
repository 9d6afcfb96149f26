# Most scores come from the watcher and are no rule's output, since Snakemake would delete them. These have a job of
# their own: those asked for by name, and on a cluster those that would weigh on the login node.
for job in plan.scoring_jobs.values():

    rule:
        name:
            job.name
        input:
            [results.status(*shard) for shard in plan.needed_to_score(job.model, *job.datasets)],
            driver.plan_jobs,
        output:
            results.scores(job.model, *job.datasets),
        log:
            results.log(job.name),
        conda:
            driver.conda_env
        threads: driver.threads(job)
        resources:
            **job.resources,
        params:
            evalmake_job=job.name,
        shell:
            'exec "$EVALMAKE_PYTHON" "$EVALMAKE_SCRIPTS/score.py" {params.evalmake_job} > {log:q} 2>&1'
