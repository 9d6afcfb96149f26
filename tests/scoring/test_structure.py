"""Tags, tokens, JSON, Unicode forms and other languages are read alike by every scorer (model-labelled)."""

import random

import pytest
from scoring.replayed import answers, by_scorer, misjudged, replayed, verdicts

PLANETS = {"answer": "B", "options": ["Mercury", "Venus", "Mars", "Jupiter"]}
TEN = {"answer": "B", "options": [f"metal {i}" for i in range(11, 21)]}
CRATE = {"question": "A crate holds 6 rows of 14 jars. How many jars is that?", "answer": "84"}
WRAPPERS = [
    "<answer>RIGHT</answer>",
    "Perhaps WRONG.\n<answer>\nRIGHT\n</answer>\nIt is unlike WRONG.",
    "<ANSWER>**RIGHT**</ANSWER>",
    "Perhaps WRONG.\n<answer>RIGHT",
    "<final_answer>RIGHT</final_answer> WRONG was close.",
    "[ANSWER]RIGHT[/ANSWER] WRONG was close.",
    "<solution>RIGHT</solution>",
    "<answer>RIGHT</answer>\n<solution>We start from WRONG.</solution>",
    "<answer>WRONG</answer> Sorry. <answer>RIGHT</answer>",
    "<answer>RIGHT</answer> is in <answer></answer> tags, as asked.",
    "I will use <answer> and </answer>.\n<answer>RIGHT</answer>",
    "<|begin_of_box|>RIGHT<|end_of_box|>\nWRONG was close.",
    "The answer is <|begin_of_box|>RIGHT<|end_of_box|>.",
    "<answer>Perhaps WRONG, or rather <|begin_of_box|>RIGHT<|end_of_box|>.</answer>",
    "<|begin_of_box|>\\boxed{RIGHT}<|end_of_box|>",
    "<|begin_of_solution|>\n\nRIGHT\n\n<|end_of_solution|>",
    "RIGHT<|im_end|>\nWRONG",
    "<|START_RESPONSE|>RIGHT<|END_RESPONSE|><end_of_turn>",
    "RIGHT</answer>",
    "<answer>RIGHT</answer>\n\nQuestion: And next?\n<answer>WRONG</answer>",
    "\u200bRIGHT\u200f",
    '{"answer": "RIGHT", "reasoning": "at first the answer is WRONG"}',
    '```json\n{"steps": [{"answer": "WRONG"}], "final_answer": "RIGHT"}\n```',
    '{"answer": "RIGHT", "parts": [{"answer": "WRONG"}]}',
    "{'answer': 'RIGHT', 'runner_up': 'WRONG'}",
    '```json\n{"answer": "RIGHT"}\n```\nWRONG was close.',
    '{"answer": "RIGHT", "why": "since WRONG is',
    '<answer>{"answer": "RIGHT"}</answer>',
]
BOXES = [
    r"\fbox{",
    r"\framebox{",
    r"\framebox[2cm][c]{",
    r"\boxed {",
    r"\bbox[yellow]{",
    r"\colorbox{red}{",
    r"\Aboxed{",
]


def differing(cases, found):
    return [(*case, answer) for case, answer in zip(cases, found, strict=True) if answer != case[-1]]


@pytest.mark.parametrize(
    ("scorer", "right", "wrong"),
    [
        ("number", "84", "90"),
        ("math", "x^2 + 1", "90"),
        ("choice", "B", "C"),
        ("exact", "Lima", "Cusco"),
        ("contains", "Lima", "Cusco"),
        ({"name": "exact", "after": "the answer is"}, "Lima", "Cusco"),
        ({"name": "regex", "pattern": r"\d+"}, "84", "90"),
    ],
)
def test_only_what_the_structure_marks_is_the_answer(project, scorer, right, wrong):
    replies = [form.replace("RIGHT", right).replace("WRONG", wrong) for form in WRAPPERS]
    golds = [PLANETS | {"answer": gold} if scorer == "choice" else gold for gold in (right, wrong) for _ in replies]
    cases = [(reply, verdict) for verdict in (True, False) for reply in replies]
    assert differing(cases, verdicts(project, scorer, replies * 2, golds)) == []


@pytest.mark.parametrize("scorer", ["number", "math"])
def test_every_kind_of_box_is_a_box(project, scorer):
    replies = [f"So ${box}84}}$ in 6 rows, of 14 each.\nThat took 2 steps." for box in BOXES]
    assert answers(project, scorer, replies, 84) == ["84"] * len(BOXES)


SIGNS = [
    ("exact", "Jean-Paul", ["Jean‑Paul", "Jean–Paul", "Ｊｅａｎ－Ｐａｕｌ", "Jean-Pa\u00adul"], ["Jean Paul"]),
    ("exact", "1914–1918", ["1914-1918", "１９１４—１９１８", "١٩١٤-١٩١٨"], ["1914"]),
    ("exact", "O'Neill", ["O’Neill", "OʼNeill", "„O‘Neill“", "«O'Neill»"], ["ONeill"]),
    ("contains", "5", ["It is ５.", "It is\u202f5"], ["It is ‑5", "It is –5"]),
    ("contains", "New York", ["New\u00a0York", "New\u202fYork"], ["NewYork"]),
    ("number", "−5", ["‑5", "‐5", "－５", "﹣5", "Answer: ‒5", "-𝟓", "\u200e-٥"], ["5"]),
    ("math", "-5", [r"\boxed{–5}", r"\boxed{－５}", "The answer is ‑5."], [r"\boxed{５}"]),
    ({"name": "regex", "pattern": r"-?\d+"}, "5", ["It is ５"], ["It is ‑5"]),
    ({"name": "regex", "pattern": r"答案：(\w)"}, "B", ["答案：B"], ["答案：C"]),
    ({"name": "regex", "pattern": r"<answer>(.*)</answer>"}, "4", ["5 <answer>4</answer>"], ["4"]),
    ({"name": "exact", "after": "<answer>"}, "4", ["5\n<answer>4</answer>"], ["4\n<answer>5</answer>"]),
    ({"name": "exact", "after": "答案："}, "北京", ["不是南京。\n答案：北京"], ["北京？\n答案：南京"]),
    ({"name": "exact", "normalize": "none"}, "a-b", ["<|begin_of_box|>a-b<|end_of_box|>"], ["a‑b"]),
    ("exact", '{"city": "Lima"}', ['{"city": "Lima"}', '<answer>{"city": "Lima"}</answer>'], ["Lima"]),
    ("contains", '"answer": 4', ['{"answer": 4}'], ["4"]),
    ("exact", "Cusco", [], ["<answer>Cusco</answer> Oops, I meant Lima."]),
    ("number", "84", ["<solution>There are 6 rows.</solution>\nThere are 84 jars."], []),
    ("exact", "<answer>4</answer>", ["<answer>4</answer>"], ["4"]),
    (
        "contains",
        "Lima",
        ['{"city": "Lima", "total": 3}', 'd = {"answer": 0}  # Lima'],
        ['{"answer": "Cusco", "not": "Lima"}'],
    ),
    ("math", r"\frac12", [r'{"answer": "\frac{1}{2}"}', r'{"answer": "\\frac{1}{2}"}'], ['{"answer": 2}']),
    ("number", "4", ["<answer>3</answer> Wait, I misread. It is 4."], ["<answer>3</answer> or <answer>4</answer>"]),
]


@pytest.mark.parametrize(("scorer", "cases"), by_scorer(SIGNS))
def test_variants_of_a_sign_are_one_sign_and_a_target_keeps_its_structure(project, scorer, cases):
    assert misjudged(project, scorer, cases) == []


@pytest.mark.parametrize("scorer", ["f1", "rouge", "chrf"])
def test_the_tokens_around_a_reply_are_not_words_of_it(project, scorer):
    replies = ["a cat sat", "<answer>\na cat sat\n</answer>", "<|begin_of_box|>a cat sat<|end_of_box|>"]
    first, *others = (row["scores"] for row in replayed(project, scorer, replies, "a cat sat down"))
    assert others == [first, first]


STATEMENTS = """Die Antwort ist {}.|Die antwoord is {}|Het antwoord is {}.|La réponse est {}.|Réponse : {}
La respuesta es {}|A resposta é {}|La risposta è {}|Răspunsul este {}.|Răspuns: {}
Jawabannya adalah {}|Jawapan: {}|Jibu ni {}|Ang sagot ay {}.|Svaret är {}.|Cevap: {}|Doğru cevap {}.
Yanıt: {}|Odpowiedź: {}|Odpověď je {}|Odgovor je {}|Одговор је {}|Atsakymas: {}|A válasz {}
A helyes válasz: {}|Tontu bi mooy {}|Impendulo ithi {}|Mhinduro: {}|Yankho ndi {}|Valiny: {}|Amsa: {}
Azịza: {}|Jawaab: {}|Ìdáhùn náà ni {}|Ìdáhùn: {}|Ответ - {}
Правильный ответ — {}.|Відповідь: {}|Жооп: {}
Η απάντηση είναι {}.|התשובה היא {}|الإجابة هي {}
الجواب النهائي: {}|الإجابة الصحيحة هي: {}|جواب {} ہے|پاسخ: {}
উত্তর হল {}|উত্তরঃ {}|সঠিক উত্তর হলো {}।
उत्तर है {}|उत्तर {} हो।|उत्तर आहे {}
सही उत्तर {} है।|సమాధానం {}|පිළිතුර: {}|መልስ፦ {}
መልሱ {} ነው|คำตอบคือ {}|คำตอบที่ถูกต้องคือ {}
答案是 {}|【答案】{}|答案應為{}|答：{}|答えは {} です|回答：{}|解答：{}
正解は{}です。|답은 {}입니다|답: {}|답변: {}|정답: {}|Câu trả lời là {}
Đáp án: {}|Đáp án đúng là {}.|**Antwort:** {}""".replace("\n", "|").split("|")


def test_a_choice_is_stated_in_any_language(project):
    cases = [(f"(A), (C)...\n{form.format(label)}\n\n(D) ...", "I") for form in STATEMENTS for label in ("(I)", "I")]
    assert differing(cases, answers(project, "choice", [reply for reply, _ in cases], TEN)) == []


def test_a_number_is_stated_in_any_language(project):
    cases = [(f"6 x 14\n{form.format(84)}\n\n14 x 3 = 42", "84") for form in STATEMENTS]
    assert differing(cases, answers(project, "number", [reply for reply, _ in cases], 1)) == []


CHOICES = [
    ("الإجابة: أ", "A"),
    ("الإجابة هي (ج)", "C"),
    ("ب", "B"),
    ("الإجابة هي ب لأن غلافه كثيف", "B"),
    ("پاسخ: الف", "A"),
    ("Ответ: Б", "B"),
    ("Ответ: В", "B"),
    ("Ответ: Г.", "D"),
    ("Ответ: б)", "B"),
    ("Ответ: **С**", "C"),
    ("А) нет\nБ) нет\nГ) нет\nОтвет: В", "C"),
    ("В атмосфере много газа. Ответ: D", "D"),
    ("Ответ: А или С", None),
    ("В атмосфере много газа.", None),
    ("Напряжение равно 220 В.", None),
    ("Правильный ответ: вариант С", "C"),
    ("Απάντηση: Γ", "C"),
    ("Η απάντηση είναι Β.", "B"),
    ("Απάντηση: (δ)", "D"),
    ("תשובה: ג", "C"),
    ("উত্তর: খ", "B"),
    ("উত্তর: (ঘ)", "D"),
    ("উত্তর: ড", "C"),
    ("उत्तर: (ग)", "C"),
    ("उत्तर: बी", "B"),
    ("คำตอบคือ ข้อ ค", "C"),
    ("答え：Ｃ", "C"),
    ("答えはウです。", "C"),
    ("정답: ②", "B"),
    ("정답은 ③번입니다.", "C"),
    ("정답: (나)", "B"),
    ("答案：乙", "B"),
    ("Answer: Ⓑ", "B"),
    ("Answer: 𝐁", "B"),
    ("答案：ｂ", "B"),
    # Denials
    ("La respuesta no es B.", None),
    ("Die Antwort ist nicht B.", None),
    ("答えはBではありません。", None),
    ("정답은 B가 아닙니다.", None),
    ("정답은 B입니다. 오답은 A입니다.", "B"),
    ("Đáp án không phải là B.", None),
    ("Antwort: B\nAntwort A ist falsch.", "B"),
    ("Ответ: B. Неправильный ответ: A.", "B"),
    ("Jawabannya A atau B", None),
    # Chinese verdicts
    ("A错误，B正确，C错误，D错误。", "B"),
    ("A项错误；B项正确；C、D两项错误。", "B"),
    ("选项B的说法正确，其余均错。", "B"),
    ("A正确，不符合题意；B错误，符合题意；C正确，不符合题意。", "B"),
    ("A不对，C也不对，B对。", "B"),
    ("故选：B。", "B"),
    ("排除A、C、D，B当选。", "B"),
    ("正确的选项是B，A太冷。", "B"),
    ("A不正确，B不正确。", None),
    ("A和B都正确。", None),
    ("A太冷，C没有大气，所以B最符合题意。", "B"),
    ("符合题意的是B，A太冷。", "B"),
    ("本题应选B项。A项太冷。", "B"),
    ("【答案】B\n【解析】A不对，Mercury没有大气。", "B"),
    ("A项说法错误，排除；B项说法正确，当选；C项错误，排除。", "B"),
    ("A錯誤，B正確，C錯誤。", "B"),
    # Formulas
    (r"Answer: B. So $\boxed{A = \pi r^2}$.", "B"),
    (r"Answer: B. So $\boxed{A \cap C}$.", "B"),
    (r"\boxed{B} since $\boxed{C_v + D}$", "B"),
    (r"It is $\boxed{25 \text{ C}}$.", None),
    (r"\boxed{\frac{A}{2}}", None),
    (r"Answer: B, at \boxed{3\,\mathrm{A}}", "B"),
    (r"We need $k T \ll \Delta C$.", None),
    (r"\boxed{\text{(B) } x^2}", "B"),
    (r"Answer: B. \boxed{a + c}", "B"),
    (r"Answer: B. \boxed{A - 2C}", "B"),
    (r"Answer: B. So \boxed{\sigma = F / A}", "B"),
    (r"Answer: B. \boxed{\text{Hepatitis A}}", "B"),
    (r"Answer: B $\frac12$", "B"),
    (r"\boxed{\bf B}", "B"),
    (r"\boxed{B \quad x^2}", "B"),
    (r"\boxed{\text{Option B}}", "B"),
    # Hedges
    ("The answer is B. Or maybe C.", None),
    ("Answer: B\nIt could also be C.", None),
    ("Answer: B. Or so I think.", "B"),
    # More statements and verdicts
    ("La opción correcta es B. A es fría.", "B"),
    ("A alternativa correta é a B. C é fria.", "B"),
    ("Doğru cevap B'dir. A soğuk.", "B"),
    ("इसलिए, उत्तर (B) है। (A) ठंडा है।", "B"),
    ("La respuesta es A porque no", "A"),
    ("A项：没有大气，错误。\nB项：大气浓密，正确。\nC项：太冷，错误。", "B"),
    ("The answer is A given the air.", "A"),
    ("It is Venus. Without its air, it would be Mercury.", "B"),
]


def test_option_letters_and_verdicts_are_read_in_any_script(project):
    assert differing(CHOICES, answers(project, "choice", [reply for reply, _ in CHOICES], PLANETS)) == []


def test_a_letter_that_is_the_text_of_a_choice_is_not_a_label(project):
    rows = [{"answer": "A", "options": options} for options in (["乙", "甲"], ["γ", "α", "β"], ["②③", "①", "③"])]
    assert answers(project, "choice", ["答案：甲", "Answer: β", "정답: ①"], rows) == ["B", "C", "B"]


def test_a_stated_letter_counts_before_a_boxed_step_that_equals_another_choice(project):
    row = {"answer": "A", "options": ["12", "18", "24"]}
    assert answers(project, "choice", [r"Answer: C. Half of it is \boxed{12}.", r"\boxed{18\text{ cm}}"], row) == [
        "C",
        "B",
    ]


NUMBERS = [
    ("Let me think about the 14 jars.", None),
    ("We need to look at all 6 rows.", None),
    ("The problem mentions 14 jars.", None),
    ("It depends on how the 84 jars are packed.", None),
    ("Hmm, it has something to do with 84.", None),
    ("84 is an interesting number.", None),
    ("We need to multiply 6 by 14, which gives 84.", "84"),
    ("You need to buy 84 jars.", "84"),
    ("It holds 84 jars. If there were 7 rows, it would hold 98.", "84"),
    ("With 7 rows instead, it would be 98.", None),
    ("It holds 84 jars. Had one broken, there would be 83.", "84"),
    ("There would be 84 jars.", "84"),
    ("It holds 84 jars. It would be 7 x 14 = 98 if we added a row.", "84"),
    ("The answer is 84. Or maybe 90.", None),
    ("Answer: 84\nIt could also be 90.", None),
    ("84 (or 90)", None),
    ("The answer is 84 (or maybe 90).", None),
    ("It is 84 if full, otherwise 70.", None),
    ("84 ou 90", None),
    ("Maybe 84, maybe 90.", None),
    ("It is 84. Alternatively, it could be 90.", None),
    ("Jawaban: 84 atau 90", None),
    ("The answer is 84. Or, in dozens, that makes 7 dozen jars.", "84"),
    ("The answer is 84 (7 dozen).", "84"),
    ("No puedo determinar cuántos hay en 6 filas.", None),
    ("Ich kann das mit nur 6 Reihen nicht bestimmen.", None),
    ("Je ne peux pas répondre avec 14 pots.", None),
    ("Не могу решить задачу про 6 рядов.", None),
    ("仅凭6排无法确定总数。", None),
    ("6列だけでは分かりません。", None),
    ("6줄만으로는 알 수 없습니다.", None),
    ("No sé, pero creo que son 84.", "84"),
    ("La respuesta no es 84.", None),
    ("答えは84ではありません。", None),
    ("No se puede determinar con 6 filas.", None),
    ("My guess is 90, but 84 is possible too.", None),
    ("Let's see, 6 rows of 14 is 84 jars.", "84"),
    ("I have seen 84 in a similar problem.", None),
    ('{"answer": null, "reasoning": "84 maybe"}', None),
    ('{"respuesta": 84, "filas": 6}', "84"),
    ("解答：每排有14个，共6排。所以一共有84个。", "84"),
    ("If all 6 rows were full, there would be 84 jars.", "84"),
    ("The answer is 84. Or 7 dozen.", "84"),
    ("The answer is $x^2-4=0$.", None),
    ("Die Antwort ist 80. Korrektur: 84.", "84"),
    ("Não é possível determinar com 6 filas.", None),
]


@pytest.mark.parametrize("scorer", ["number", "math"])
def test_a_number_that_is_only_mentioned_supposed_or_hedged_is_not_credited(project, scorer):
    found = answers(project, scorer, [reply for reply, _ in NUMBERS], CRATE)
    numbers = [answer if answer and answer.isdigit() else None for answer in found]
    assert differing(NUMBERS, numbers) == []


MATH = [
    ("2*sqrt(2)", r"\sqrt8", True),
    ("sqrt(1+sqrt(2))", r"\sqrt{1+\sqrt2}", True),
    (r"\sqrt(12)", r"2\sqrt3", True),
    ("ln(2)/2", r"\frac{\ln 2}{2}", True),
    ("log2(8)", "3", True),
    ("exp(-x^2)", "e^{-x^2}", True),
    ("cbrt(27)", "3", True),
    ("sin(x)**2", r"\sin^2 x", True),
    ("arctan(1)", r"\frac{\pi}{4}", True),
    ("2sin(theta)", r"2\sin\theta", True),
    ("(-inf, 3]", r"(-\infty,3]", True),
    ("x >= 2", r"x \geq 2", True),
    ("2^10", "1024", True),
    ("x⁻¹", r"\frac1x", True),
    ("½", "0.5", True),
    ("6 ÷ 4", "1.5", True),
    ("abs(x)", "|x|", True),
    ("sin x + cos x", r"\cos x+\sin x", True),
    ("xsin(x)", r"x\sin x", True),
    ("sinx", r"\sin x", True),
    (r"\sqrt\left(5\right)", r"\sqrt5", True),
    (r"\text{exp}(2)", "e^2", True),
    ("sin(1)", r"\cos 1", False),
    ("sin(x)", "nis x", False),
    ("exp(2)", "e^3", False),
    (r"\sqrt(5)", "5", False),
    ("3:15", "6:30", False),
    ("0.2", "6:30", False),
    ("06:30", "6:30", True),
    ("16:30", r"4:30\text{ p.m.}", True),
    ("4:30pm", r"\text{4:30 p.m.}", True),
    ("4:30", "4:30 PM", True),
    ("4:30 AM", "4:30 PM", False),
    (r"4\text{ PM}", "4:00 pm", True),
    ("4 am", "4 pm", False),
    ("1:00", "2:00", False),
    ("1:02:03", "2:04:06", False),
    ("2:4", "1:2", True),
    (r"\frac{3}{10}", "3:10", True),
    ("10:20", "1:2", True),
    (r"5\,\text{a.m.}", "5:00", True),
    ("x^2-4=0", "0", False),
    ("2x+3=7", "7", False),
    ("x-y=0", "0", False),
    ("0", "x^2-4=0", False),
    ("x=0", "0", True),
    ("f(3)=7", "7", True),
    ("a+b=5", "5", True),
    (r"3 \times 4 = 12", "12", True),
    ("x^2-4=0", "x^2=4", True),
    (r"\sin x = 0", "0", False),
    ("x_1=2", "2", True),
    ("y=2x+1", "2x+1", True),
]


def test_plain_text_clock_times_and_equations_are_compared_by_their_meaning(project):
    replies = [rf"\boxed{{{answer}}}" for answer, _, _ in MATH]
    assert differing(MATH, verdicts(project, "math", replies, [gold for _, gold, _ in MATH])) == []


def test_an_equation_gives_the_value_that_the_question_asks_for(project):
    rows = [{"question": question, "answer": 7} for question in ("Find $x^2 + 3$.", "Solve $x^2 + 3 = 7$.")]
    assert verdicts(project, "math", [r"\boxed{x^2+3=7}"] * 2, rows) == [True, False]


SETS = [
    *["A, C", "A and C", "AC", "C, A", "Answer: A C", "Answer: (A), (C)", "The answers are A and C.", "Answer: A; C"],
    *[
        '{"answer": ["A", "C"]}',
        '["A", "C"]',
        r"\boxed{A}, \boxed{C}",
        r"\boxed{AC}",
        "答案：AC",
        "A、C",
        "Answer: a, c",
    ],
    *["A. Mercury\nC. Mars", "The correct answers are:\n- A) Mercury\n- C) Mars", "Mercury and Mars."],
    *[
        "A is correct. B is wrong. C is correct.",
        "B is too hot. Options A and C are correct.",
        "Answer: A, C. B is too hot.",
    ],
    *["A) correct\nB) wrong\nC) correct\nD) wrong", "<answer>A</answer>, <answer>C</answer>"],
]


def test_multiple_asks_for_the_whole_set_of_choices(project):
    wrong = ["A", "C", "A, B, C", "ABCD", "A or C", "Answer: A or C", "Answer: Mercury or Mars", ""]
    cases = [(reply, reply in SETS) for reply in SETS + wrong]
    scorer = {"name": "choice", "multiple": True}
    assert differing(cases, verdicts(project, scorer, SETS + wrong, PLANETS | {"answer": ["A", "C"]})) == []


def test_any_set_of_choices_is_read_in_any_order(project):
    rng = random.Random(0)
    sets = [rng.sample("ABCDEFGHIJ", rng.randint(1, 6)) for _ in range(200)]
    replies = ["Answer: " + rng.choice([", ", "", " ", " and ", ","]).join(labels) for labels in sets]
    found = answers(project, {"name": "choice", "multiple": True}, replies, TEN)
    assert found == [", ".join(sorted(labels)) for labels in sets]


def test_a_reply_too_short_to_tell_its_language_does_not_fail(project):
    cases = [("YES", True), ("OK, GO", True), ("LIMA, PERU", True), ("ДА", False), ("JE NE SAIS PAS", False)]
    row = {"instruction_id_list": ["change_case:english_capital"], "kwargs": [{}]}
    scored = replayed(project, "ifeval", [reply for reply, _ in cases], row, target=None)
    assert differing(cases, [score["scores"]["prompt_strict"] == 1 for score in scored]) == []


@pytest.mark.parametrize(
    ("scorer", "gold", "stated", "inferred"),
    [
        (
            "number",
            84,
            ["84", "**84** jars", "84\n\nThere are 6", "Answer: 84, since"],
            ["So far I get 84", "6 x 14 = 84"],
        ),
        ("math", "2x", ["2x", "$2x$", r"\boxed{2x}. Let me", "<answer>2x</answer> and"], ["So far I get $2x$"]),
        ("choice", PLANETS, ["B", "Venus", "B. Ven", "B\n\nBecause the", "I choose B as"], ["Hmm, so far Venus"]),
        ("exact", "Lima", ["Lima", "<answer>Lima</answer> and"], []),
        (
            "contains",
            "Lima",
            ["**Lima**", "Lima. It is the", "The answer is Lima, as"],
            ["It could be Lima or", "So far Lima seems"],
        ),
        ({"name": "regex", "pattern": r"\d+"}, 5, ["5", "Answer: 5"], ["So far I get 5"]),
        ({"name": "regex", "pattern": r"Total=(\d+)"}, 5, ["Total=5 and then"], []),
    ],
)
def test_a_score_says_whether_its_answer_was_stated_or_inferred(project, scorer, gold, stated, inferred):
    rows = replayed(project, scorer, stated + inferred, gold)
    assert [row["scores"]["accuracy"] for row in rows] == [1] * len(rows)
    assert [row.get("inferred", False) for row in rows] == [False] * len(stated) + [True] * len(inferred)
