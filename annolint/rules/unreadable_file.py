from annolint.language import Text
from annolint.rules.base import Rule
from annolint.source import limits

HELP = Text(
    "Mend the file, or list it under `exclude` in the settings.",
    "请修正该文件，或把它加入配置项 `exclude`。",
)

RULE = Rule(
    code="AL001",
    name="unreadable-file",
    summary="A file has a syntax error or undecodable bytes, or passes a limit.",
    doc=f"""
    None of the file's notes can be checked. The other files still are.

    The limits are {limits.MAX_FILE_BYTES:,} bytes, {limits.MAX_LINES:,} lines and
    {limits.MAX_TOKENS:,} tokens a file, {limits.MAX_BRACKET_DEPTH} nested brackets,
    {limits.MAX_COMMENT_LENGTH:,} characters a comment line, and {limits.MAX_CHAIN_LENGTH:,} links
    in one chain of operators, calls, adjacent strings or `elif` branches. A flat list or dict is
    no chain. A file is read as Python reads it: as UTF-8, unless a `# coding:` line says otherwise.

    libcst refuses a few valid forms, such as `(a): int = 1`. The message then says so.
    """,
    bad="""
    def forward(self, x)
        return x
    """,
    good="""
    def forward(self, x):
        return x
    """,
)
