from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataflow_qa.text.entities import find_entities
from dataflow_qa.text.tagging import is_verb, tag_words

PIECES = [
    "Pump",
    "can't",
    " ",
    "\n",
    "`a b`",
    "`",
    "3.5",
    "kg",
    "北京",
    "的",
    "1902年",
    ".",
    "-",
    "[EMAIL]",
    "é",
    "𠀀",
    "_",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text())
def test_words_and_entities_are_exact_slices_in_order(text):
    for parts in (tag_words(text), find_entities(text)):
        assert all(part.text == text[part.start : part.end] != "" for part in parts)
        assert all(left.end <= right.start for left, right in pairwise(parts))
    assert "".join("".join(word.text for word in tag_words(text)).split()) == "".join(text.split())


def test_technical_words_stay_whole():
    words = [word.text for word in tag_words("Don't edit /etc/apt/sources.list, v1.2 or `a b`; use --force.")]
    assert words == [
        "Do",
        "n't",
        "edit",
        "/etc/apt/sources.list",
        ",",
        "v1.2",
        "or",
        "`a b`",
        ";",
        "use",
        "--force",
        ".",
    ]


def test_neighbours_tell_a_noun_from_a_verb():
    tags = [word.tag for word in tag_words("You can check the log file")]
    assert tags == ["PRP", "MD", "VB", "DT", "NN", "NN"]
    assert is_verb("Restart") and is_verb("check") and not is_verb("cable-tie")


def test_chinese_is_cut_into_tagged_words():
    tags = {word.text: word.tag for word in tag_words("洛杉矶的电影院安装了TiDB。")}
    assert tags | {"洛杉矶": "NNP", "电影院": "NN", "安装": "VB", "TiDB": "NNP", "。": "."} == tags


@pytest.mark.parametrize(
    ("text", "kind", "found"),
    [
        ("It was run by John F. Kennedy for years.", "name", "John F. Kennedy"),
        ("She joined the Bank of England.", "name", "Bank of England"),
        ("Charge the Kestrel 200 overnight.", "name", "Kestrel 200"),
        ("It opened on 3 May 2020 at last.", "date", "3 May 2020"),
        ("It works at -5 °C too.", "quantity", "-5 °C"),
        ("It lifts water 2000 metres.", "quantity", "2000 metres"),
        ("It cost $4.5 million.", "quantity", "$4.5 million"),
        ("Run `make test` now.", "code", "make test"),
        ("剧场建于1902年5月。", "date", "1902年5月"),
        ("每台水泵测试45分钟。", "quantity", "45分钟"),
    ],
)
def test_entities(text, kind, found):
    assert (found, kind) in [(entity.text, entity.kind) for entity in find_entities(text)]
