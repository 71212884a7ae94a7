import re

import pytest
from playwright.sync_api import expect

BLOCKS = "blocks/index.html"
MARKUP = "a_b*c*d x[i](j) {{ x }}"
ODD_FILE = "img-src-x-onerror-alert-1-a_b-c-d-x-i-j-x/index.html"
PAGES = ["index.html", BLOCKS, "model/index.html", "glossary/index.html", ODD_FILE]


def shown_layers(page):
    notes = page.locator(".al-note:visible")
    return set(notes.evaluate_all("notes => notes.map(note => note.dataset.layer)"))


def search(page, words):
    box = page.locator(".md-search__input")
    box.click()
    box.fill(words)


def brightness(page, selector, style):
    colour = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{style}")
    return sum(map(float, re.findall(r"[\d.]+", colour)[:3])) / 3


def test_every_link_and_anchor_leads_somewhere(toy_site, broken_links):
    assert broken_links(toy_site) == []


def test_the_filter_shows_any_subset_by_mouse_and_keyboard(visit):
    page = visit(BLOCKS)
    assert shown_layers(page) == {"structure", "dataflow", "algorithm", "engineering", "plain"}
    page.get_by_label("结构层").uncheck()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert shown_layers(page) == {"dataflow", "engineering", "plain"}
    page.locator(".al-files").get_by_text("model.py").click()
    expect(page.get_by_label("结构层")).not_to_be_checked()
    assert shown_layers(page) == {"dataflow"}


def test_the_toolbar_stays_in_view_and_its_contents_list_jumps(visit):
    page = visit(BLOCKS)
    page.set_viewport_size({"width": 1400, "height": 300})
    page.locator(".al-contents summary").click()
    page.locator(".al-contents").get_by_text("forward").click()
    expect(page.locator(".al-here")).to_have_text("Rotary.forward")
    toolbar, line = (page.locator(s).bounding_box() for s in (".al-toolbar", "#L13"))
    assert 0 < toolbar["y"] < toolbar["y"] + toolbar["height"] <= line["y"] < 300


def test_the_run_switch_changes_sizes_and_holds_across_pages(visit):
    page = visit(BLOCKS)
    claim = page.locator(".al-note", has_text="out.shape").locator(".al-claim")
    expect(claim).to_have_text(re.compile(r"已证实\s*\(2, 5, 8\) float32$"), use_inner_text=True)
    page.get_by_label("实测尺寸").select_option(label="huge")
    expect(claim.locator("samp:visible")).to_have_text("(2, 5, 7168) float32")
    expect(page.locator("[data-verdict=refuted] samp:visible")).to_contain_text("(2, 7168, 5)")
    expect(page.locator(".al-note", has_text="y.shape")).to_contain_text("未运行")
    page.locator(".al-files a").first.click()
    expect(page.locator(".al-diagram:visible")).to_contain_text("Linear · 各 51.4M")
    page.get_by_label("实测尺寸").select_option(label="tiny")
    expect(page.locator(".al-diagram:visible")).to_contain_text("layers.0–2 ×3Linear · 各 72")


def test_the_overview_leads_to_the_code_in_both_orders(visit):
    page = visit("index.html")
    expect(page.locator(".al-paths [data-run]:visible a")).to_have_text(["Toy", "Rotary"])
    expect(page.locator(".al-levels a")).to_have_text(["Rotary", "Toy"])
    page.locator(".al-diagram:visible text", has_text="rotary").first.click()
    expect(page).to_have_url(re.compile(f"{BLOCKS}#class-Rotary$"))


def test_a_term_explains_itself_and_the_glossary_links_back(visit):
    page = visit(BLOCKS)
    term = page.locator(".al-term", has_text="键值缓存")
    term.hover()
    expect(page.get_by_role("tooltip")).to_contain_text("KV cache")
    page.keyboard.press("Escape")
    expect(page.get_by_role("tooltip")).to_be_hidden()
    term.click()
    page.locator("section:has(:target)").get_by_text("blocks.py").click()
    expect(page.locator(".al-note:has(:target)")).to_contain_text("键值缓存")


def test_a_tap_explains_a_term_before_it_leaves_the_page(visit):
    page = visit(BLOCKS, width=390, has_touch=True, is_mobile=True)
    page.locator(".al-term", has_text="旋转位置编码").tap()
    tooltip = page.get_by_role("tooltip")
    expect(tooltip).to_contain_text("RoPE")
    box = tooltip.bounding_box()
    assert 0 <= box["x"] <= 390 - box["width"]
    tooltip.get_by_role("link").tap()
    expect(page.locator(":target")).to_contain_text("旋转位置编码")


def test_an_axis_gives_its_legend_entry(visit):
    page = visit(BLOCKS)
    page.locator("abbr", has_text="D").first.hover()
    expect(page.get_by_role("tooltip")).to_have_text("D = self.dim")


def test_a_symbol_and_its_variable_light_each_other(visit):
    page = visit(BLOCKS)
    page.locator("dfn", has_text="θ_i").hover()
    expect(page.locator("pre .al-lit")).to_have_text(["inv_freq", "inv_freq"])
    page.locator("#L18 var", has_text="out").hover()
    expect(page.locator("dfn.al-lit")).to_have_count(0)
    page.locator("#L18 var", has_text="inv_freq").hover()
    expect(page.locator("dfn.al-lit")).to_have_text(["θ_i", "θ"])
    expect(page.locator("math .al-lit")).to_have_text(["θ"])


def test_a_formula_is_drawn(visit):
    fraction = visit(BLOCKS).locator("mfrac > *")
    assert fraction.first.bounding_box()["y"] < fraction.last.bounding_box()["y"]


def test_class_names_and_line_numbers_are_links(visit):
    page = visit("model/index.html")
    page.locator("#L12").get_by_text("Rotary", exact=True).click()
    expect(page).to_have_url(re.compile(f"{BLOCKS}#class-Rotary$"))
    page.locator("[data-line='15']").click()
    expect(page.locator(":target")).to_contain_text("inv_freq = 1.0")


def test_search_finds_words_in_mid_sentence_and_names(visit):
    page = visit("index.html")
    for words, anchor in [
        ("旋转位置编码", "class-Rotary"),
        ("forward", "def-Rotary-forward"),
        ("键值缓存", "class-Rotary"),
        ("inv_freq", "def-Rotary-forward"),
        ("GQA", "class-Rotary"),
    ]:
        search(page, words)
        hit = page.locator(f".md-search-result__link[href$='{BLOCKS}#{anchor}']")
        expect(hit).to_have_count(1, timeout=20_000)
    search(page, "熊猫竹林")
    expect(page.locator(".md-search-result__link")).to_have_count(0)


def test_markup_stays_literal_wherever_it_is_written(visit):
    page = visit(BLOCKS)
    expect(page.locator("#L1")).to_contain_text(f"<script>window.injected = 1</script> {MARKUP}")
    note = page.locator(".al-note[data-layer=engineering]")
    expect(note).to_contain_text(f"<script>window.injected = 2</script> {MARKUP}")
    definition = f"<script>window.injected = 4</script> {MARKUP}"
    note.get_by_text("怪词").hover()
    expect(page.get_by_role("tooltip")).to_contain_text(definition)
    search(page, "怪词")
    expect(page.locator(".md-search-result")).to_contain_text("<script>", timeout=20_000)
    assert page.evaluate("window.injected") is None
    name = f"<img src=x onerror=alert(1)> {MARKUP}.py"
    for path, text in [
        ("glossary/index.html", definition),
        ("index.html", "<script>window.injected = 3</script>"),
        (ODD_FILE, name),
    ]:
        page = visit(path)
        expect(page.locator(".al-page")).to_contain_text(text)
        assert page.evaluate("[window.injected, document.images.length]") == [None, 0]
    assert page.title().startswith(name)


@pytest.mark.parametrize("width", [390, 1400])
def test_nothing_overflows(visit, origin, width):
    page = visit("index.html", width=width)
    for path in PAGES:
        page.goto(origin + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        clipped = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).length"
        assert page.locator(".al-listing pre, .al-note, .al-toolbar").evaluate_all(clipped) == 0


def test_notes_stand_beside_their_line_or_on_a_phone_below_it(visit):
    def boxes(page):
        note = page.locator(".al-note", has_text="θ对应")
        return page.locator("#L15").bounding_box(), note.bounding_box()

    line, note = boxes(visit(BLOCKS))
    assert abs(note["y"] - line["y"]) < 2 and note["x"] >= line["x"] + line["width"] - 1
    assert line["height"] < 30, "a line of 85 columns should not wrap"
    line, note = boxes(visit(BLOCKS, width=390))
    assert note["y"] == pytest.approx(line["y"] + line["height"], abs=6)


def test_dark_mode_follows_the_system_and_the_toggle(visit):
    page = visit(BLOCKS, color_scheme="dark")
    assert brightness(page, "body", "backgroundColor") < 60
    assert all(brightness(page, s, "color") > 140 for s in (".al-note label", "#L15", "pre .k"))
    page.get_by_title("切换到浅色").click()
    expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "default")
    assert brightness(page, ".al-note label", "color") < 140


@pytest.mark.parametrize("has_script", [True, False])
def test_pages_read_from_disk(visit, toy_site, has_script):
    page = visit("index.html", base=f"{toy_site.as_uri()}/", java_script_enabled=has_script)
    page.locator(".al-files").get_by_text("blocks.py").click()
    page.get_by_label("结构层").uncheck()
    expect(page.locator(".al-note[data-layer=structure]")).to_be_hidden()
    expect(page.locator("[data-verdict=proved] samp:visible")).to_have_text("(2, 5, 8) float32")
