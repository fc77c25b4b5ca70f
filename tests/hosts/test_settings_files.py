import json
import random
import re

from headway._hosts.setup.settings_files import read_settings, settings_text


def value(chance, depth):
    if depth == 0 or chance.random() < 0.3:
        return chance.choice([1, None, "a//b", ',]"/*', "x"])
    items = [value(chance, depth - 1) for _ in range(chance.randrange(4))]
    return items if chance.random() < 0.5 else dict(zip(chance.sample("abcd", len(items)), items, strict=True))


def written(chance, each):
    """With comments, line ends and trailing commas wherever they may be."""

    def gap():
        mark = f"#{chance.random()}#"
        return chance.choice(["", "", " ", "\n  ", f' // "{mark},]\n', f"/* {mark} }} */"])

    if isinstance(each, dict):
        members = [f"{json.dumps(key)}{gap()}:{written(chance, inner)}" for key, inner in each.items()]
    elif isinstance(each, list):
        members = [written(chance, inner) for inner in each]
    else:
        return gap() + json.dumps(each) + gap()
    start, end = "{}" if isinstance(each, dict) else "[]"
    return gap() + start + gap() + ",".join(members) + chance.choice(["", ","] if members else [""]) + gap() + end


def test_any_edit_gives_those_settings_and_keeps_every_comment(tmp_path):
    path = tmp_path / "settings.json"
    for seed in range(400):
        chance = random.Random(seed)
        old, new = ({"kept": 1, **{key: value(chance, 3) for key in chance.sample("abc", 2)}} for _ in range(2))
        path.write_text(text := written(chance, old))
        assert read_settings(path, comments=True, trailing_commas=True) == old
        path.write_text(edited := settings_text(path, new))
        assert read_settings(path, comments=True, trailing_commas=True) == new
        assert sorted(re.findall("#.*?#", edited)) == sorted(re.findall("#.*?#", text)), seed
