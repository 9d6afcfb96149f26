import asyncio
import subprocess
import sys

import psutil
import pytest
from project import wait_for
from scoring.replayed import answers, replayed, verdicts

from evalmake.errors import UserError
from evalmake.scoring.extract import algebra

RIGHT = [
    (r"The domain is \boxed{[-1,6)}", "[-1,6)"),
    ("(3,-7)", "(3,-7)"),
    (r"\boxed{\dfrac34}", "0.75"),
    (r"\boxed{\frac{6}{8}}", r"\frac{3}{4}"),
    (r"\boxed{\frac{-3}{4}}", r"-\frac{3}{4}"),
    (r"\fbox{10080}", r"10,\!080"),
    (r"\boxed{32348}", r"\$32,\!348"),
    (r"\boxed{18.9}", r"\$18.90"),
    (r"\boxed{25}", "025"),
    (r"\boxed{864}", r"864 \mbox{ inches}^2"),
    (r"\boxed{12 \text{ cm}}", "12"),
    (r"\boxed{90}", r"90^\circ"),
    (r"\boxed{90°}", "90"),
    (r"\boxed{25\%}", "25"),
    (r"\boxed{5}", "x=5"),
    (r"\boxed{2x+3=y}", "y = 2x + 3"),
    (r"\boxed{(x+1)^2}", "x^2+2x+1"),
    (r"\boxed{2^{10}}", "1024"),
    (r"\boxed{\frac{\pi}{2}}", r"\pi/2"),
    (r"\boxed{[-2,7]}", r"x \in [-2,7]"),
    (r"\boxed{x > 5}", r"(5,\infty)"),
    (r"\boxed{(3,\infty) \cup (-\infty,2)}", r"(-\infty, 2) \cup (3, \infty)"),
    (r"\boxed{1+\sqrt{19}, 1-\sqrt{19}}", r"1 \pm \sqrt{19}"),
    (r"\boxed{\pm 4}", "-4, 4"),
    (r"The roots are $\boxed{4}$ and $\boxed{-4}$.", "-4, 4"),
    (r"\boxed{x = 4 \text{ or } x = -4}", "-4, 4"),
    (r"\boxed{\begin{bmatrix} 0.5 \\ -3 \end{bmatrix}}", r"\begin{pmatrix} 1/2 \\ -3 \end{pmatrix}"),
    (r"\boxed{C}", r"\text{(C)}"),
    (r"\boxed{(c)}", r"\text{(C)}"),
    (r"\boxed{\textbf{East}}", r"\text{east}"),
    (r"\boxed{52_{8}}", "52_8"),
    (r"\boxed{52}", "52_8"),
    (r"\boxed{\boxed{7}}", "7"),
    (r"\boxed{7}, \boxed{7}", "7"),
    (r"\boxed{7} and then \boxed{\frac{1}{", "7"),
    (r"\boxed{7}. Put the answer in \boxed{ }.", "7"),
    ("\\boxed{7}\n\nProblem: What is 2+2?\nSolution: \\boxed{4}", "7"),
    (r"We get \boxed{6} pairs. Adding one, the final answer is $7$.", "7"),
    (r"\boxed{6}. Wait, I made a mistake. It is $7$.", "7"),
    (r"\boxed{\sqrt2}. So the answer is about 1.41.", r"\sqrt{2}"),
    (r"Final Answer: The final answer is $\frac{1}{2}$. I hope it is correct.", "0.5"),
    (r"The answer is \(2\sqrt{3}\).", r"\sqrt{12}"),
    (r"The answer is $5$ for all $n$.", "5"),
    ("The answer is 2√3.", r"2\sqrt{3}"),
    ("Answer: sqrt(12)", r"2\sqrt{3}"),
    ("The answer is 6π.", r"6\pi"),
    ("So the area is 6π square units.", r"6\pi"),
    ("The answer is 12 apples.", "12"),
    ("**Answer:** x^2 + 1", "1+x^2"),
    ("Answer: even", r"\text{even}"),
    ("Hence\n\\[\nx = \\frac{7}{2}.\n\\]", "3.5"),
    (r"Thus, when $n = 3$, the sum is $\frac{7}{2}$.", "3.5"),
    ("The answer is $5!$.", "120"),
    (r"\boxed{2\sqrt{2}i}", r"2i\sqrt2"),
    (r"\boxed{(1+i)^2}", "2i"),
    (r"\boxed{0.1\overline{6}}", r"\frac16"),
    (r"\boxed{\textbf{(B)}\ 12}", "12"),
    (r"\boxed{2 1/4}", "2.25"),
    (r"\boxed{4}", r"Two and two make $\boxed{4}$."),
    (".35625", ".35625"),
    (r"The answer is $11,\! 111$.", "11111"),
    (r"\boxed{5 \text{ meters}}", r"5\text{ m}"),
    ("The answer is 5 m.", "5"),
    (r"\boxed{60 \text{ mph}}", r"60\text{ miles per hour}"),
    (r"\boxed{9 \text{ square units}}", r"9\text{ cm}^2"),
    (r"\boxed{9 \text{ in}^2}", r"9\text{ square inches}"),
    (r"She has $\boxed{5}$ in total.", r"5\text{ dollars}"),
    (r"\boxed{r + R}", "R + r"),
    (r"\boxed{\text{No}}", "no"),
    ("The fastest student is **Evelyn**.", r"\text{Evelyn}"),
]
WRONG = [
    ("(-7,3)", "(3,-7)"),
    (r"\boxed{3} or \boxed{4}", "4"),
    ("The answer is $3$ or $4$.", "4"),
    (r"\boxed{3 \text{ or } 4}", "4"),
    (r"\boxed{3 \text{ or } 4}", "3"),
    (r"\boxed{\pm 4}", "4"),
    (r"\boxed{0.33}", r"\frac{1}{3}"),
    (r"\boxed{3.14}", r"\pi"),
    (r"\boxed{0.0000001}", "0.0000002"),
    (r"\boxed{1 \times 10^{-9}}", r"2 \times 10^{-9}"),
    (r"\boxed{1.5 \times 10^{-9}}", r"2.5 \times 10^{-9}"),
    (r"\boxed{1.5 \times 10^{-29}}", r"2.5 \times 10^{-29}"),
    (r"\boxed{2^{-100}}", "0"),
    (r"\boxed{\frac{1}{2^{99}}}", r"\frac{1}{2^{100}}"),
    (r"\boxed{1000001}", "10^6"),
    (r"\boxed{52_9}", "52_8"),
    (r"\boxed{5i}", "5"),
    (r"\boxed{5x}", "5"),
    (r"\boxed{5m}", "5"),
    (r"\boxed{2t}", "2"),
    (r"\boxed{5!}", "5"),
    (r"\boxed{-5}", "5"),
    (r"\boxed{x < 5}", "5"),
    (r"\boxed{1, 2}", "12"),
    (r"\boxed{2, 1, 1}", "1, 2, 3"),
    (r"\boxed{(1,2)}", "[1,2]"),
    (r"\boxed{\text{odd}}", "even"),
    (r"\boxed{\text{teas}}", r"\text{east}"),
    (r"\boxed{5 \text{ million}}", "5"),
    (r"\boxed{\text{not } 5}", "5"),
    (r"\boxed{\frac{1}{0}}", "1"),
    (r"The answer is not $5$.", "5"),
    (r"So it is \boxed{\frac{2}{7", "7"),
    ("The answer is 6π.", "6"),
    (r"\boxed{1.414214}", r"\sqrt2"),
    (r"\boxed{\{1,2\}}", "(1,2)"),
    (r"\boxed{4:30 \text{ p.m.}}", r"4:30\text{ a.m.}"),
    (r"\boxed{\text{on}}", "no"),
    (r"\boxed{1 2}", "3"),
    ("", "0"),
    (r"\boxed{5\text{ cm}}", r"5\text{ m}"),
    ("The answer is 5 cm.", "5 m"),
    ("The answer is $5$ cm.", "5 m"),
    (r"It takes $\boxed{5}$ minutes.", "5 hours"),
    (r"It holds $\boxed{36}$ cubic feet.", "36 cubic inches"),
    (r"\boxed{60 \text{ km/h}}", r"60\text{ mph}"),
    (r"\boxed{9\pi \text{ cm}^3}", r"9\pi\text{ cm}^2"),
    (r"\boxed{\$5}", r"5\text{ cents}"),
    (r"\boxed{R}", "r"),
    (r"\boxed{R - r}", "r - R"),
    (r"\boxed{\frac{R_1}{r_1}}", "1"),
    (r"\boxed{mgR}", "mgr"),
    (r"\boxed{\Delta}", r"\delta"),
    ("I was unable to finish; the sum is at most $12$.", "12"),
    ("It cannot be determined from $x + y = 4$.", "4"),
]
TOWER = "9^{9^{9^{9}}}"


@pytest.mark.parametrize(("cases", "right"), [(RIGHT, True), (WRONG, False)], ids=["right", "wrong"])
def test_equal_expressions_are_right_and_no_others(project, cases, right):
    found = verdicts(project, "math", *zip(*cases, strict=True))
    assert [case for case, verdict in zip(cases, found, strict=True) if verdict != right] == []


def test_powers_may_be_written_as_in_python(project):
    golds = ["(x+1)^2", "x^{10}", r"\sqrt{x}", r"\frac{1}{x^2}", "1024", "2x"]
    replies = ["x**2 + 2*x + 1", "**x ** 10**", "x**(1/2)", "x**-2", "2**10", "x**2"]
    assert verdicts(project, "math", [f"Answer: {reply}" for reply in replies], golds) == [True] * 5 + [False]


def test_equal_answers_are_spelt_alike_so_that_they_vote_together(project):
    halves = [r"\boxed{\dfrac12}", r"\boxed{0.50}", r"\boxed{\frac{2}{4}}", "The answer is 1/2."]
    roots = [r"\boxed{2 \sqrt3}", r"\boxed{2\sqrt{3} \text{ cm}}", "Answer: 2√3"]
    assert answers(project, "math", halves + roots, "0.5") == ["0.5"] * 4 + [r"2\sqrt{3}"] * 3


def test_an_answer_in_a_wrong_unit_does_not_vote_with_the_right_one(project):
    assert answers(project, "math", [r"\boxed{5\text{ m}}", r"\boxed{5\text{ cm}}"], "5 m") == ["5", "5 cm"]


def test_time_spent_waiting_for_a_busy_machine_is_not_counted():
    async def with_workers_stopped():
        await asyncio.gather(*(algebra.equal("x", f"{i}x", 5) for i in range(10)))
        workers = workers_of(psutil.Process())
        for worker in workers:
            worker.suspend()
        asked = asyncio.ensure_future(algebra.equal("2y", "y+y", 0.3))
        await asyncio.sleep(0.4)
        for worker in workers:
            worker.resume()
        return await asked

    assert asyncio.run(with_workers_stopped()) is True


def test_an_answer_that_cannot_be_worked_out_in_time_is_wrong_and_the_next_is_still_checked(project):
    replies = [rf"\boxed{{{TOWER}}}", r"\boxed{3^2}", r"\boxed{\sqrt{81}}"]
    assert verdicts(project, {"name": "math", "timeout": 0.5}, replies, "9") == [False, True, True]


def test_a_broken_worker_fails_the_dataset_and_scores_nothing_wrong(project, monkeypatch):
    (project.folder / "math_verify.py").write_text("raise ImportError('half installed')")
    monkeypatch.setenv("PYTHONPATH", str(project.folder))
    monkeypatch.setattr(algebra, "_per_thread", algebra.threading.local())
    project.dataset("d", [{"question": "?", "answer": "2z"}], scorer="math")
    project.replay("d", [r"\boxed{z+z}"])
    assert not project.evaluate()
    assert (project.row("d")["status"], project.row("d")["value"]) == ("incomplete", "")


def test_a_busy_worker_does_not_outlive_a_killed_parent():
    script = f"""if True:
        import asyncio
        from evalmake.scoring.extract.algebra import equal
        print(asyncio.run(equal("1", "x", 600)), flush=True)
        asyncio.run(equal("9", "{TOWER}", 600))"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"False\n"
            workers = workers_of(psutil.Process(parent.pid))
            spent = sum(worker.cpu_times().user for worker in workers)
            wait_for(lambda: sum(w.cpu_times().user for w in workers_of(psutil.Process(parent.pid))) > spent + 0.15)
        finally:
            parent.kill()
    wait_for(lambda: not any(map(is_alive, workers)), seconds=20)


def test_a_target_that_holds_no_expression_is_refused(project):
    with pytest.raises(UserError, match="not an expression"):
        replayed(project, "math", ["1"], "$ $")


def workers_of(process):
    return [child for child in process.children() if is_alive(child) and algebra.__file__ in child.cmdline()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
