"""What every job's process does first and last."""

import gc
import os
import resource
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import uvloop

from evalmake.errors import UserError
from evalmake.plan.plan import Plan, frozen_plan
from evalmake.secrets import redact_output


def run_job(main: Callable[[Plan], Awaitable[bool]]) -> NoReturn:
    """Call `main` with the run's plan, and exit with 0 if it returns true."""
    redact_output()
    # Thousands of requests in flight make the default collector scan the same live objects over and over.
    gc.set_threshold(50_000, 20, 100)
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65536) if hard_limit > 0 else 10240, hard_limit))
    succeeded = False
    try:
        succeeded = uvloop.new_event_loop().run_until_complete(main(frozen_plan()))
    except (UserError, KeyboardInterrupt) as error:
        print(error)
    except Exception:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        # Everything is on disk. An orderly exit would wait for a forward pass that nobody wants, and unload torch.
        os._exit(0 if succeeded else 1)
