"""Generated documents in English, Chinese and emoji."""

from hypothesis import strategies as st

WORDS = [
    *["the", "pump", "Valve", "unbelievably", "naïve", "11.3", "e.g.", "sources.list", "can't", "(see", "it)", "x=1"],
    *["数据库", "连接失败，", "请检查配置。", "“好”", "𠮷", "😀", "👨‍👩‍👧", "🇨🇳", "e\u0301", "stops.", "Why?", "`a b`"],
]
MARKUP = [
    "\n",
    "\n\n",
    "\r\n",
    "\n# ",
    "\n## ",
    "\n- ",
    "\n    ",
    "\n```\n",
    "\n| a | b |\n|---|---|\n",
    " | ",
    "\n$$",
    "\n> ",
]

documents = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from([" "] * 24 + [""] * 4 + MARKUP)), min_size=20, max_size=200
).map(lambda parts: "".join(word + gap for word, gap in parts))
any_text = st.lists(st.sampled_from([*WORDS, *MARKUP, " ", "<!--", "-->", "---", "="]) | st.text(max_size=3)).map(
    "".join
)
