#            ┌─ infer: one job for each model and shard ─┐
# onstart ───┤      │ done-markers, heartbeats           ├── summarize
#            └─ watch: scores datasets as they finish ───┘
from evalmake.workflow.driver import Driver

driver = Driver(workflow, config)
plan, results = driver.plan, driver.results


onstart:
    driver.start()


onsuccess:
    driver.finish(succeeded=True)


onerror:
    driver.finish(succeeded=False)


rule all:
    """Ask every model every dataset, and score the replies."""
    input:
        driver.inferred(),
        results.summaries,
    params:
        evalmake_stage="all",


rule infer:
    """Ask, and score nothing."""
    input:
        driver.inferred(),
        driver.decided(),
    params:
        evalmake_stage="infer",


rule score:
    """Score stored replies, and ask the models under test nothing."""
    input:
        rules.all.input,
    params:
        evalmake_stage="score",


include: "rules/infer.smk"
include: "rules/watch.smk"
include: "rules/score.smk"
include: "rules/summarize.smk"
