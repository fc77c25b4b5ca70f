"""Invented responses: long honest ones that look repetitive, and loops."""

import base64
import itertools
import json
import random
import re
import textwrap

SENTENCES = {
    "english": "I need to open the berth class and look at the type of its id. ",
    "german": "Ich muss die Klasse öffnen und den Typ des Schlüssels prüfen. ",
    "russian": "Нужно открыть класс причала и проверить тип его ключа. ",  # noqa: RUF001
    "chinese": "我需要打开泊位类，然后检查它的编号是什么类型。",  # noqa: RUF001
    "japanese": "クラスを開いて、その識別子の型を確認する必要があります。",
    "arabic": "يجب أن أفتح الصنف وأتحقق من نوع المعرف الخاص به. ",
    "hindi": "मुझे क्लास खोलकर उसकी पहचान का प्रकार देखना होगा। ",
    "thai": "ฉันต้องเปิดคลาสและตรวจสอบชนิดของรหัสก่อน ",
}
STEPS = {
    "english": "Try {n}. Dividing 999983 by {n} leaves {r}, which is not zero. So {n} is no factor, and I go on.\n",
    "russian": "Пробуем {n}. Остаток от деления 999983 на {n} равен {r}, а не нулю. Значит, {n} не делитель.\n",  # noqa: RUF001
    "chinese": "试一下{n}。999983除以{n}的余数是{r}，不等于零。所以{n}不是因数，继续检查下一个。\n",  # noqa: RUF001
    "arabic": "نجرب {n}. باقي قسمة 999983 على {n} هو {r} وليس صفرا. إذن {n} ليس قاسما.\n",
    "hindi": "{n} आज़माते हैं। 999983 को {n} से भाग देने पर शेष {r} है। इसलिए {n} गुणनखंड नहीं है।\n",
    "thai": "ลอง {n} เมื่อหาร 999983 ด้วย {n} เหลือเศษ {r} ซึ่งไม่ใช่ศูนย์ จึงไม่ใช่ตัวประกอบ\n",
}


def prose(words, seed=0):
    """Sentences that never repeat."""
    chance = random.Random(seed)
    made = ("".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(2, 8))) for _ in range(words))
    return "".join(word + (".\n" if n % 12 == 11 else " ") for n, word in enumerate(made, 12 - words % 12))


def lines(template, count):
    return "".join(template.format(n=n, r=999983 % (n + 2)) for n in range(count))


def hanoi(disks, source="A", target="C", spare="B"):
    if not disks:
        return ""
    move = f"Move disk {disks} from peg {source} to peg {target}.\n"
    return hanoi(disks - 1, source, spare, target) + move + hanoi(disks - 1, spare, target, source)


def picked(choices, count, between):
    return between.join(random.Random(1).choices(choices, k=count))


def _table(cells, rows):
    return "".join("| " + " | ".join(picked(cells, 9 + row, "/").split("/")[-9:]) + " |\n" for row in range(rows))


_DRAFT, _CHORUS = prose(700), prose(50, seed=9)
_NAMES = prose(20, seed=3).replace(".", "").split()
_MODULE = "".join(f"def {name}(row):\n    return store.load(row.{name})\n\n" for name in prose(150).split())

HONEST = {
    "table of ticks": _table(["✓", "✗"], 300),
    "padded table": _table(["yes".ljust(200), "no".ljust(200)], 20),
    "empty table to fill in": "| Name | Date | Signature |\n" + "|      |      |           |\n" * 200,
    "table of equal rows": "| Not applicable | Pending review | Unknown |\n" * 100,
    "csv": lines("{n},2024-01-01,active,eu-west,0.00,,,\n", 2000),
    "csv without a key": picked(["female,yes,low", "male,no,low", "female,no,high"], 2000, "\n"),
    "csv of zeros": "0,0,0,0,0,0,0,0\n" * 1000,
    "tsv in japanese": lines("{n}\t東京都\t在庫あり\t通常配送\n", 1000),
    "zeros": "[" + "0, " * 4096 + "]",
    "zeros in hex": "uint8_t page[4096] = {\n" + ("    " + "0x00, " * 16 + "\n") * 256 + "};",
    "zeros as floats": json.dumps([[0.0] * 64] * 64),
    "zeros, one to a line": json.dumps([0] * 2000, indent=2),
    "nulls": json.dumps([None] * 2000),
    "falses": json.dumps([[False] * 40] * 40),
    "empty strings": json.dumps([""] * 2000),
    "one label many times": json.dumps(["unknown"] * 1000),
    "bit string": "0" * 4096,
    "placeholder records": json.dumps([{"name": "placeholder", "status": "pending"}] * 80, indent=2),
    "default settings": json.dumps([{"id": 0, "enabled": False, "note": "not filled in yet"}] * 80),
    "time series": lines("{n}.5,sensor is ready and working,none\n", 400),
    "timed log": lines("{n}.125 heartbeat from the main worker\n", 400),
    "table of stock answers": picked([f"| {' | '.join(prose(12, seed).split())} |" for seed in range(5)], 300, "\n"),
    "records of stock answers": picked(
        [json.dumps(dict.fromkeys(prose(9, n).split(), 1)) for n in range(6)], 300, "\n"
    ),
    "reasoning as a JSON string": json.dumps({"reasoning": lines(STEPS["english"], 300)}),
    "records": json.dumps([{"id": n, "role": "viewer", "note": _CHORUS} for n in range(100)], indent=2),
    "json lines": lines('{{"id": {n}, "level": "info", "message": "Request done. No errors."}}\n', 500),
    "sql on one line": "INSERT INTO users VALUES " + lines("({n}, 'Sample user', 'Made for a test. Not real.'), ", 500),
    "log": lines("2024-05-01 12:00:00 INFO worker {n} finished its batch without errors\n", 500),
    "stubs": lines('def test_case_{n}():\n    """Not written yet."""\n    raise NotImplementedError\n\n\n', 400),
    "overloads with one docstring": "".join(
        f"def create(self, value: {kind}):\n{textwrap.indent(_DRAFT, '    ')}" for kind in prose(6).split()
    ),
    "yaml": lines("- name: worker-{n}\n  image: app:latest\n  restart: always\n", 400),
    "empty html cells": "<tr>" + "<td></td>" * 400 + "</tr>",
    "board of divs": '  <div class="cell"></div>\n' * 400,
    "old and new text": f"<<<<<<< SEARCH\n{_MODULE}=======\n{_MODULE}# end\n>>>>>>> REPLACE",
    "three drafts": "".join(f"Draft {name}:\n{_DRAFT}" for name in ("one", "two", "three")),
    "one letter to many people": "".join(f"Dear {name},\n{prose(200)}\n" for name in prose(20, seed=3).split()),
    "five long drafts": "".join(f"Draft {name}:\n{prose(1500)}" for name in prose(5, seed=3).split()),
    "one long letter to many people": "".join(f"Dear {name},\n{prose(500)}\n" for name in prose(12, seed=3).split()),
    "one letter to people named before": ", ".join(_NAMES)
    + "".join(f"Dear {name},\n{prose(180)}\n" for name in _NAMES),
    "one short note to people named before": " ".join(_GUESTS := prose(60, seed=4).replace(".", "").split())
    + "".join(f"Hello {name} {name}!\nThanks for coming. It was fun. See you soon. Take care.\n" for name in _GUESTS),
    "forty cases in one paragraph": lines("The next candidate is {n}, but that leaves {r}. That is no square. ", 40),
    "one long address many times": json.dumps(["https://example.com/" + "pictures/" * 8 + "blank.png"] * 100),
    "zeros between spaces": "0 " * 8000,
    "song": "".join(prose(40, seed=verse) + _CHORUS for verse in range(6)) + _CHORUS,
    "list with one phrase": lines("- Replaced the old logging import with the shared one in `src/part{n}.ts`\n", 400),
    "numbered answers": lines("{n}. Yes\n", 600),
    "labels": picked(["positive", "negative", "neutral"], 2000, "\n"),
    "answers in a few words": picked(["Yes.", "No.", "Not sure."], 1500, "\n"),
    "numbered ratings": "".join(
        f"{n}. {rating}\n"
        for n, rating in enumerate(
            picked(["Agree.", "Disagree.", "No opinion.", "Fully agree.", "Not asked."], 400, "/").split("/")
        )
    ),
    "a way through a maze": picked(["Turn left.", "Turn right.", "Go straight on."], 600, " "),
    "towers of hanoi without numbers": re.sub(r"disk \d+", "the top disk", hanoi(8)),
    "chinese labels": picked(["正面", "负面", "中性", "无法判断", "混合", "其他"], 2000, "\n"),
    "labels in a list": json.dumps(picked(["核心", "备用", "边缘"], 2000, " ").split(), ensure_ascii=False),
    "chess board": json.dumps([["black", "white"] * 4, ["white", "black"] * 4] * 40),
    "quoted csv": '"ada","admin"\n"bob","guest"\n' * 300,
    "cumulative song": "".join(
        "".join(f"That chased the {name}.\n" for name in _NAMES[verse::-1]) + "Oh, what a day!\nSing it again.\n"
        for verse in range(20)
    ),
    "towers of hanoi": hanoi(10),
    "counting aloud": ", ".join(map(str, range(5000))),
    "fizzbuzz": "\n".join("Fizz" * (n % 3 == 0) + "Buzz" * (n % 5 == 0) or str(n) for n in range(1, 3000)),
    "truth table": "\n".join(" ".join(row) for row in itertools.product("TF", repeat=10)),
    "dna": picked("ACGT", 20_000, ""),
    "empty map": "#" * 80 + "\n" + ("#" + "." * 78 + "#\n") * 50,
    "pyramid": "".join(" " * (50 - row) + "*" * (2 * row + 1) + "\n" for row in range(50)),
    "braces closing": json.dumps(json.loads('{"a":' * 40 + "1" + "}" * 40), indent=4).replace('"a"', "a"),
    **{f"trial division in {language}": lines(step, 300) for language, step in STEPS.items()},
}

_CARD = """<div class="card">
  <img src="placeholder.png" alt="A picture of the product">
  <h3>Name of the product</h3>
  <p>A few words about the product go here. Replace them before the page goes live.</p>
  <button class="buy">Add to basket</button>
</div>
"""
_STACK = "".join(f"    at {name}Handler (src/{name}.js:{len(name)}:7)\n" for name in prose(40).split())
# Each is one unit, word for word, that an honest answer or file may hold for thousands of characters.
MATERIAL = {
    "log with a clock": "2025-03-01 09:14:02 could not reach the database, and will try again\n",
    "log with a level": "WARN Could not reach the database. Will try again.\n",
    "log with a tag": "[worker] Could not reach the database. Will try again.\n",
    "log with a program": "rsync: the connection was closed by the other side\n",
    "log with fields": 'level=warn msg="could not reach the database"\n',
    "log in russian": "09:14:02 Не удалось подключиться к базе данных.\n",  # noqa: RUF001
    "access log": '10.0.0.7 - - "GET /health HTTP/1.1" 200 17\n',
    "compiler warning": "src/berth.c:41: this variable is never used\n",
    "recursion": '  File "tree.py", line 9, in walk\n    return walk(node.parent)\n',
    "long stack": "Error: the pool is closed\n" + _STACK,
    "block quote": "> The connection was closed by the other side.\n",
    "indented quote": "    The connection was closed by the other side.\n",
    "tall box": "│" + " " * 70 + "│\n",
    "wide box of stars": "*" + " " * 150 + "*\n",
    "grid": "├" + "────┼" * 12 + "────┤\n" + "│    " * 13 + "│\n",
    "boxes with a label": "╔══════════════╗\n║ spare server ║\n╚══════════════╝\n",
    "shaded bar": "█░",
    "base64 of zeros": "AAAA",
    "base64 of one colour": base64.b64encode(b"\x20\x80\xc0\xff" * 3).decode(),
    "wrapped base64": base64.encodebytes(b"\x20\x80\xc0" * 19).decode(),
    "hex": "ff00a0",
    "equal records": json.dumps({"name": "placeholder", "city": "Nowhere", "active": True, "score": 0}) + ", ",
    "equal json lines": json.dumps({"name": "placeholder", "city": "Nowhere", "active": True}) + "\n",
    "equal csv rows": "test user,test@example.com,Sample Street 1,active\n",
    "placeholder cards": _CARD,
}

PROMISES = {
    "english": "Let me look.|Checking now.|Okay.|I will run it.|Running the tool.|One moment.|Here goes!",
    "begun alike": "Let me look.|Let me run the search.|Let me go.|Let me open config.py first.|Let me see it.",
    "german and english": "Ich öffne die Datei.|Jetzt.|Reading it.|Gut.|Ich lese sie jetzt wirklich.|Okay, go.",
    "spanish": "Voy a leerlo.|Ahora sí.|Vale.|Lo abro ya.|¡Vamos!|Un momento, por favor.",
    "russian": "Сейчас открою.|Так.|Читаю файл.|Хорошо.|Делаю вызов.|Открываю строки 200-260.",
    "japanese": "今すぐ読みます。|はい。|開きます。|では、実行します。|よし。|確認します。",
    "korean": "지금 읽겠습니다.|네.|파일을 엽니다.|좋아요.|바로 실행합니다.|잠시만요.",
    "hindi": "अभी पढ़ता हूँ।|ठीक है।|फ़ाइल खोलता हूँ।|हाँ।|बस एक पल।|चलिए।",
    "arabic": "سأقرأه الآن.|حسنا.|أفتح الملف.|لحظة.|هل أبدأ؟|سأنفذ الأمر حالا.",
}

_PARAGRAPHS = [prose(36, seed) for seed in range(4)]
LOOPS = {
    **{f"chant in {language}": sentence * 400 for language, sentence in SENTENCES.items()},
    "one word": "very, " * 2000,
    "a laugh": "ha" * 3000,
    "one symbol": "!" * 5000,
    "emoji": "👋" * 2000,
    "whitespace": picked([" ", "\n", "\t", "\xa0"], 5000, ""),
    "escaped whitespace": picked([" ", "\\n", "\\t"], 5000, ""),
    "trailing off": picked(["...", "…"], 2000, "\n\n\n"),
    "numbered chant": lines("{n}. Click on the Insert tab, and then choose a file.\n", 300),
    "chant that drifts to the right": "".join(" " * (n % 47) + "<another_level_of_it>\n" for n in range(300)),
    "paragraphs in any order": picked(_PARAGRAPHS, 60, "\n"),
    "counting in one paragraph": lines("The next candidate is {n}, but that leaves {r}. That is no square. ", 300),
}
