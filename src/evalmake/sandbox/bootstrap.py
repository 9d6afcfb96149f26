"""The script that a sandbox starts with. It reads its modules from standard input, already compiled, to save time."""

import builtins
import marshal
import sys

if __name__ == "__main__":
    compiled, job = marshal.loads(sys.stdin.buffer.read())
    modules = marshal.loads(compiled)
    for name, code in modules.items():
        module = sys.modules[name] = type(sys)(name)
        # A copy, so that a program which replaces a builtin does not change how it is judged.
        vars(module)["__builtins__"] = dict(vars(builtins))
        exec(code, vars(module))
    # The program must not be able to import them.
    *_, supervisor = (sys.modules.pop(name) for name in modules)
    supervisor.main(*job)
