"""The words and option letters of the languages of MMMLU, MMLU-ProX, Global-MMLU and MGSM."""

import re


def _any_of(spaced: str, unspaced: str) -> str:
    """A pattern for any of the phrases, divided by |. The `spaced` ones must be whole words."""
    spaced, unspaced = (re.sub(r"\n *", "", phrases) for phrases in (spaced, unspaced))
    return rf"(?:\b(?:{spaced})(?![^\W\d])|{unspaced})".replace(" ", r"\ ")


ANSWER = """answer antwort antwoord respuesta réponse reponse resposta risposta răspuns jawab jawapan jibu sagot svar
cevap cevab yanıt odpowied odpověď odgovor atsakymas válasz tontu impendulo mhinduro yankho valiny amsa azịza jawaab
ìdáhùn idáhùn idahun ответ відповідь одговор жооп απάντηση תשובה إجابة اجابة جواب پاسخ উত্তর उत्तर जवाब సమాధానం జవాబు
පිළිතුර መልስ መልሱ คำตอบ ตอบ 答案 答え 正解 答: 解答 回答 答复 答曰 답 답변""".split()  # noqa: SIM905
ANSWER += ["trả lời", "đáp án"]
"""The word for "answer", in lower case. An ending may follow it."""

IS = _any_of(
    """is|be|was|remains|comes (?:out )?to|ist|lautet|es|est|é|è|este|ni|adalah|ialah|ay|är|jest
    |to(?= \\W?(?-i:[A-Z])\\b)|je|yra|mooy|ithi|ndi|ndeiyi|dia|ita ce|ce|bụ|waa|là
    |это|будет|є|је|είναι|היא|هي|هو|است|ہے|ነው""",
    "হলো|হল|হচ্ছে|হবে|है|होगा|आहे|हो|වන්නේ|คือ|\\b(?:ngu|wu|yi)-",
)
OR = _any_of(
    """or|maybe|perhaps|possibly|oder|ou|o|oppure|sau|lub|albo|nebo|ili|vagy|veya|eller|atau|hoặc|au|tàbí
    |или|либо|або|чи|ή|או|أو|یا""",
    "或者?|还是|または|もしくは|หรือ|অথবা| বা | या |अथवा|किंवा|లేదా|또는|혹은",
)
NOT = _any_of(
    "not|nicht|kein|niet|no|non|não|pas|nie|není|nije|nem|inte|bukan|bukanlah|tidak|không|si|sio|siyo|не|δεν|לא|ليست?",
    "n't|नहीं|নয়|ไม่ใช่|不是",
)
"""A negation that precedes the answer that it denies."""
DENIAL = "not|n't|nor|neither|instead of|rather than|nicht|et non|est pas|y no|no (?:es|son)|não é|non è|не|不是"
"""Like `NOT`, for running text, where "no" and "si" mostly mean something else."""
NOT_AFTER = r"\W{0,2}(?:では(?:ない|ありません)|[이가] 아[니닙닌]|नहीं|নয়|కాదు|değil|نیست|نہیں)"
"""A negation that follows the answer that it denies."""
CORRECT = _any_of(
    """richtige?[rs]?|korrekte?|correct[ao]|correcte|corret[ao]|corrett[ao]|juiste|benar|sahihi|đúng|poprawn[ay]|správná
    |правильн\\w+|верн(?:ый|о|а)|صحیح|درست|الصحيح""",
    "正しいの",
)
"""The word for "correct". English is left out, since it uses the word in many other ways."""
CORRECT_OPTION = _any_of(
    "doğru (?:seçenek|şık)",
    "(?:सही|योग्य|बरोबर) (?:विकल्प|पर्याय)|সঠিক (?:বিকল্প|অপশন)(?:টি)?|సరైన (?:ఎంపిక|ఐచ్ఛికం)|(?:صحیح|درست) آپشن",
)
"""In languages that put the verb last or leave it out, the label follows these words at once."""
WRONG = _any_of(
    """wrong|incorrect[aoe]?|falsche?|fausse|faux|mauvaise|errad[ao]|errata|sbagliata|salah|sai|yanlış
    |не(?:верн|правильн)\\w*|خاطئة?""",
    "错误的?|誤り|間違い|गलत|ভুল|ผิด|틀[린렸립]",
)
MISTAKE = _any_of(
    """korrektur|mein fehler|ich habe mich (?:geirrt|verrechnet)|corrección|me equivoqué|perdón|je me suis trompée?
    |pardon|correção|me enganei|correzione|ho sbagliato|исправление|я ошиб\\w+|поправка""",
    "(?<!\\w)不对|更正(?!确)|算错|訂正|間違えました|정정|تصحيح",
)
"""Words with which a model corrects itself."""
CANNOT_TELL = _any_of(
    """(?:kann|lässt|weiß|weiss) (?:\\w+ ){0,7}nicht(?: \\w+)? (?:bestimm|beantwort|berechn|sag|lös|helf)\\w+
    |weiß (?:es )?nicht|nicht gen\\w+ (?:informationen|angaben)
    |n[oã]o? (?:se |lo )?(?:puedo|puede|posso|pode|consigo|es posible|é possível) (?:\\w+ )?
    (?:determin|respond|calcul|sab|resolv|a[yj]ud)\\w+
    |no (?:lo )?sé|não sei|non (?:lo )?so|non (?:posso|è possibile|si può) (?:determin|rispond|calcol|aiut)\\w+
    |(?:informaci\\w+|informaç\\w+|datos|dados) (?:in)?suficientes?|suficiente informaci\\w+
    |ne (?:peux|peut|puis) pas (?:\\w+ )?(?:détermin|répond|calcul|résou|aid)\\w+|ne sais pas|pas assez d'informations
    |impossible de (?:détermin|répond|calcul|sav)\\w+
    |не (?:могу|можу|знаю)|недостаточно (?:данных|информации)
    |(?:невозможно|нельзя|неможливо) (?:\\w+ )?(?:определ|ответ|реш|вычисл|визнач)\\w+
    |siwezi|sijui|haiwezekani|tidak (?:dapat|bisa) (?:di|men)(?:t?entu|jawab|g?hitung)\\w*|tidak tahu
    |không thể (?:xác định|trả lời)|không biết|bilmiyorum|nie (?:wiem|mogę)|لا (?:أستطيع|يمكنني|أعرف|يمكن تحديد)""",
    """(?:无法|不能|無法)(?:确定|回答|计算|判断|得出|解答|確定)|我不知道|(?:信息|条件)不足|[わ分]かりません
    |(?:回答|判断|計算|特定|答え)\\w{0,4}(?:でき|られ)ません
    |알 수 없|모르겠|답\\w{0,2} 수 없|ไม่สามารถ(?:ตอบ|คำนวณ|ระบุ|หา)|ไม่ทราบ
    |नहीं (?:पता|बता सकत|दे सकत)|জানি না|পারছি না|সম্ভব নয়|తెలియదు|చెప్పలేను""",
)
"""Words with which a model refuses or gives up."""

ALPHABETS = [
    *["АБВГДЕЖЗИК", "абвгде", "ΑΒΓΔΕΖΗΘΙΚ", "αβγδε", "أبجدهوزحطي", "ا", "إ", "אבגדהוזחטי", "ሀለሐመ"],
    *["কখগঘঙচছজঝঞ", "অবডঢ", "कखगघङचछजझञ", "अबसद", "กขคงจ", "アイウエオカキクケコ", "가나다라마", "甲乙丙丁"],
    *["①②③④⑤⑥⑦⑧⑨⑩", ["الف"], ["ए", "बी", "सी", "डी"], ["এ", "বি", "সি", "ডি"], ["ఎ", "బి", "సి", "డి"]],
]
"""Each stands for A, B, C and so on, in order."""
LOOK_ALIKES = dict(zip("АВСЕНІЈсΗ", "ABCEHIJCH", strict=True))
"""Cyrillic and Greek letters that are typed for the Latin ones of the same shape."""
ALSO_WORDS = "АВСИКІΗوएএसी가나다라마甲乙丙丁"
"""Option letters that are also words, and so need more evidence to count as labels."""
