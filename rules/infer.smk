for job in plan.jobs.values():

    rule:
        name:
            job.name
        input:
            plan.config.models[job.model].needs,
            driver.plan_jobs,
        output:
            predictions=driver.predictions(job),
            statuses=driver.statuses(job),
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
            'exec "$EVALMAKE_PYTHON" "$EVALMAKE_SCRIPTS/infer.py" {params.evalmake_job} > {log:q} 2>&1'
