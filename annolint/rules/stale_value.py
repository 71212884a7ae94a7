from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.language import Text
from annolint.rules.base import Problem, Rule

_VALUE = Text(
    "the note says `{stated}`, but {source} `{actual}`",
    "注释写的是 `{stated}`，但{source} `{actual}`",
)
_CODE = Text("the code has", "代码里是")
_DEFAULTS = Text("the defaults give", "按默认值是")
_PRESET = Text("preset `{name}` gives", "按预设 `{name}` 是")
_HELP = Text(
    "Update the note. If it gives an example or a comparison, say so (`例如`, `…时`, `而不是`).",
    "请更新注释。若只是举例或对比，请写明（`例如`、`…时`、`而不是`）。",
)


def check(context: Context) -> Iterator[Problem]:
    notes = context.document.tagged_notes
    if not notes:
        return
    # Imported here, so that a run answered from the cache never loads libcst.
    from annolint.facts.functions import Functions
    from annolint.facts.quotes import Quotes
    from annolint.facts.subject import Subjects
    from annolint.source.configs import Configs
    from annolint.source.values import Bindings

    bindings = Bindings(context.document, Configs(context.document, context.depend_on))
    subjects = Subjects(context.document.module)
    quotes, functions = Quotes(bindings, subjects), Functions(bindings, subjects)
    for note in notes:
        for stale in (*quotes.stale(note), *functions.stale(note)):
            source = _DEFAULTS if stale.is_default else _CODE
            if stale.preset:
                source = _PRESET.format(name=stale.preset)
            stated = note.text[slice(*stale.span)]
            message = _VALUE.format(stated=stated, source=source, actual=stale.actual)
            yield Problem(note.range(stale.span), message, _HELP, note)


RULE = Rule(
    code="AL502",
    name="stale-value",
    summary="A note asserts a value, a keyword or a function that the code contradicts.",
    doc="""
    A note goes stale when someone changes `eps`, a bias, an axis, an activation or a default size
    and leaves the note alone. Three kinds of statement are checked, and no code is run:

    - `bias=False`, `dim=-1`: against the calls of the note's statement, with the defaults of the
      common torch layers. Words count too: `bias 为 False`, `eps 取 1e-6`, `无偏置`, `Dropout(0.1)`,
      and the Chinese names of common keywords that are given a literal: `标准差 0.02`, `步长为 2`.
    - `eps=1e-6`, `n_heads//n_groups=32//8=4`: against constants, parameter defaults and config
      classes, also those imported from a file of the project. A sentence that names a preset
      (`tiny：…`) is checked against that preset.
    - `ReLU(x)`, `经过 LayerNorm`: against the activation or normalisation that the statement uses.

    Examples (`例如 top_k=2`), conditions (`n_groups=1 时`), comparisons (`而不是 ReLU`), options
    that are weighed (`eps=1e-12 太小`, `bias=False 可省参数`) and what is said of other models
    (`LLaMA 用 eps=1e-5`) pass, as does any value that the code does not fix. A calculation
    (`dim=768，n_heads=12 → head_dim=64`) is an example if it shares no value with the defaults.
    `沿 dim=2` passes on `dim=-1`, which may be the same axis.
    """,
    bad="""
    proj = nn.Linear(dim, dim, bias=True)
    # 【结构层】 输出投影，bias=False
    """,
    good="""
    proj = nn.Linear(dim, dim, bias=False)
    # 【结构层】 输出投影，bias=False
    """,
    check=check,
)
