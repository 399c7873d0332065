"""The explorer, in a browser."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kendalltau

import interp
from tests.browsers import LAPTOP, PHONE, chromium_only, is_on_screen, needs_browser, ready
from tests.constructed import MARKER, constructed, keyword_texts
from tests.helpers import model_of, plain_model

pytestmark = needs_browser

AS_TYPED = [
    "w1 </script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)> &amp; <unk>",
    "{{ 7*7 }} {% raw %} ${x}",
    "w2 😀 👩‍👩‍👧",
    "مرحبا بالعالم w3 שלום",
    "İyi FİLM w1",
]


def listed(page):
    return page.locator("#rows a").evaluate_all("rows => rows.map(row => Number(row.dataset.id))")


def view_of(page):
    controls = ("search", "class", "result", "sort", "left", "right")
    return (
        page.inner_text("#link"),
        listed(page)[:9],
        [page.input_value(f"#{id}") for id in controls],
    )


def test_search_filter_and_sort(visit, run):
    page, texts = visit(run.page), run.examples
    page.locator("#list").evaluate("list => list.scrollTo(0, 1e6)")
    page.wait_for_selector("#more", state="hidden")
    assert listed(page) == list(range(80))
    page.fill("#search", "W17")
    assert listed(page) == texts.index[texts["text"].str.contains("w17")].tolist()
    page.fill("#search", "nowhere")
    assert page.is_visible("#nothing")
    page.fill("#search", "")
    page.select_option("#class", label="positive")
    page.select_option("#result", "correct")
    page.select_option("#sort", label="longest")
    chosen = texts.query("prediction == 1 and label == 1")
    assert (
        listed(page) == chosen.sort_values("length", ascending=False, kind="stable").index.tolist()
    )
    page.click("#mistakes")
    assert listed(page)[0] == texts.query("prediction != label")["confidence"].idxmax()
    page.click("#disagreements")
    taus = run.tables.pair("attention", "ig")["kendall"]
    assert taus[listed(page)[0]] == pytest.approx(taus.min())


def test_each_sampled_text_says_whether_its_map_can_be_printed(visit, tmp_path):
    texts = keyword_texts(40, marked=0.2)
    run = interp.analyze(constructed(marker_shown=False), texts, tmp_path, methods="ig", sample=30)
    sampled, page = run.examples["sampled"], visit(run.page)
    page.click('#influence a[href="#map=unfaithful"]')
    marked = [row for row, (text, _) in enumerate(texts) if MARKER in text.split() and sampled[row]]
    assert listed(page) == marked and page.input_value("#map") == "unfaithful"
    assert f"No: it hides “{MARKER}”" in page.inner_text("#map-answer")
    page.select_option("#map", label="yes")
    assert len(listed(page)) == 30 - len(marked) and "Yes:" in page.inner_text("#map-answer")
    assert "not judged" in visit(run.page, f"#text={sampled.idxmin()}").inner_text("#map-answer")


def test_methods_values_and_links(visit, run):
    example = int(run.examples.query("sampled and length > 3")["example"].iloc[1])
    tokens, page = run.tables.tokens_of([example]), visit(run.page)
    page.click(f'#rows a[data-id="{example}"]')
    page.select_option("#left", label="adversarial attention")
    page.select_option("#right", label="leave-one-out")
    page = visit(run.page, page.get_attribute("#link", "href"))
    assert page.inner_text("#link") == f"Text {example}"
    for side, column in enumerate(["adversarial", "loo"]):
        shown = [
            float(word.get_attribute("title"))
            for word in page.locator(".passage").nth(side).locator("span").all()
        ]
        assert shown == pytest.approx(tokens[column].tolist(), rel=0.01, abs=1e-6)
    assert "supports positive" in page.locator(".legend").nth(1).inner_text()
    page.locator(".top button").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#readout").startswith(tokens["token"][1] + " · adversarial attention")
    page.locator(".passage span").nth(2).hover()
    assert page.inner_text("#readout").startswith(tokens["token"][2] + " ·")


def test_texts_and_names_show_as_typed(visit, model, tmp_path):
    name = "<i>{{name}}</i>"
    runs = [
        interp.analyze(
            replace(each, name=name + each.name, classes=("</script>", "$a$")),
            AS_TYPED,
            tmp_path / each.name,
            methods="ig",
        )
        for each in (model, model_of(plain_model(1), "other"))
    ]
    for path in (runs[0].page, interp.write_report(*runs, out=tmp_path / "both").page):
        for number, text in enumerate(AS_TYPED):
            page = visit(path, f"#text={number}")
            assert page.locator(".passage").all_text_contents() == [text, text]
        assert name in page.inner_text("body") and "</script>" in page.text_content("#class")


def test_a_cue_and_a_confusion_open_their_texts(visit, run):
    page, texts = visit(run.page), run.examples
    page.click("#cues a >> nth=0")
    page.wait_for_selector("#filters a")
    phrase = page.inner_text("#cues a >> nth=0")
    holders = texts[~texts["copy"] & texts["text"].str.contains(rf"\b{phrase}\b")]
    assert listed(page) == holders.index.tolist()
    assert "".join(page.locator(".passage mark").all_inner_texts()).startswith(phrase.split()[0])
    page.click("#filters a")
    page.click("#predictions a[href='#label=0&predicted=1']")
    page.wait_for_selector("#filters a")
    assert listed(page) == texts.query("label == 0 and prediction == 1").index.tolist()


def test_the_address_holds_every_view_through_reload_back_and_forward(visit, run):
    page = visit(run.page)
    steps = [
        lambda: page.click('#rows a[data-id="3"]'),
        lambda: page.click("#mistakes"),
        lambda: page.select_option("#right", label="gradient × input"),
        lambda: page.locator("#search").press_sequentially("w1*"),
        lambda: page.select_option("#sort", label="longest"),
        lambda: page.click("#cues a >> nth=0"),
        lambda: page.click("#filters a"),
    ]
    history = [(page.url, view_of(page))]
    for step in steps:
        step()
        history.append((page.url, view_of(page)))
        assert history[-1][1] != history[-2][1]
    for move, views in (("back", history[-2::-1]), ("forward", history[1:])):
        for _, expected in views:
            page.evaluate(
                f"new Promise(done => {{ onpopstate = () => done(); history.{move}(); }})"
            )
            assert view_of(page) == expected
    page.select_option("#class", label="positive")
    page.click("nav a[href='#words']")
    expected = view_of(page)
    page.reload()
    assert view_of(ready(page)) == expected and is_on_screen(page, "#words h2")
    for address, expected in history:
        assert view_of(visit(run.page, "#" + address.partition("#")[2])) == expected


def test_an_address_that_means_nothing_gives_the_first_view(visit, run):
    expected = view_of(visit(run.page))
    assert (
        view_of(visit(run.page, "#left=99&right=x&sort=%&class=7&result=constructor")) == expected
    )
    assert (
        visit(run.page, "#text=999").inner_text("#nothing") == "This page does not hold that text."
    )


@chromium_only
def test_the_link_can_be_copied(visit, run):
    page = visit(run.page, "#sort=length+-1")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expected = view_of(page)
    page.click("#copy")
    page.wait_for_selector("#copied:has-text('Copied')")
    link = page.evaluate("navigator.clipboard.readText()")
    assert "text=" in link and view_of(visit(run.page, "#" + link.partition("#")[2])) == expected


SEARCHED = [
    "Art, for its own sake",
    "a smart start to the party",
    "The acting is bad",
    "bad  acting (c++ a.b)",
    "an artist's İstanbul",
    "这部电影很好看art",
    "w1 " * 400 + "needle",
]


@pytest.fixture(scope="module")
def searched(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    return interp.analyze(model, SEARCHED, folder, methods="ig", sample=0).page


def test_a_search_finds_whole_words_in_any_order_and_marks_them(visit, searched):
    page = visit(searched)
    for query, texts, marks in [
        ("art", [0, 5], ["Art"]),
        ("art*", [0, 4, 5], ["Art"]),
        ("acting bad", [2, 3], ["acting", "bad"]),
        ('"bad acting"', [3], ["bad", "  ", "acting"]),
        ("istanbul artist’s", [4], ["artist's", "İstanbul"]),
        ("电影", [5], ["电影"]),
        ("(c++", [3], ["(c++"]),
        ("a.b", [3], ["a.b"]),
    ]:
        page.fill("#search", query)
        assert listed(page) == texts, query
        assert page.locator(".passage").first.locator("mark").all_text_contents() == marks
        assert page.locator("#rows mark").count()


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_a_link_opens_with_its_text_its_match_and_its_values_in_sight(visit, searched, size):
    page = visit(searched, "#text=6", size)
    assert is_on_screen(page, ".passage span")
    page.locator(".passage span").nth(1).hover()
    assert page.inner_text("#readout").startswith("w1 ·") and is_on_screen(page, "#readout")
    page = visit(searched, "#search=needle", size)
    page.locator(".passage").first.evaluate("part => part.scrollIntoView()")
    assert is_on_screen(page, ".passage mark")


def test_the_top_words_are_listed_and_lead_to_their_places(visit, searched):
    page = visit(searched, "#text=6")
    scores = interp.Run(searched.parent).tables.tokens_of([6])["ig"].abs().to_numpy()
    for place, at in enumerate(np.argsort(-scores)[:2]):
        page.locator(".top").nth(1).locator("button").nth(place).evaluate(
            "button => button.click()"
        )
        current = ".pane:last-child .current"
        assert int(page.get_attribute(current, "data-at")) == at and is_on_screen(page, current)


def test_the_keyboard_passes_the_list_in_one_step_and_walks_it_with_arrows(visit, run):
    page, stops = visit(run.page), []
    page.focus("#search")
    while "left" not in stops and len(stops) < 20:
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.id"))
    assert len(stops) <= 10
    page.focus("#rows a")
    for _ in range(62):
        page.keyboard.press("ArrowDown")
    assert page.inner_text("#link") == "Text 62" and "text=62" in page.evaluate("location.hash")


def test_a_colour_keeps_its_class_whatever_is_predicted(visit, tmp_path):
    legends, run = [], interp.analyze(interp.load("toy-bilstm"), "toy", tmp_path, sample=0)
    for example in run.examples.drop_duplicates("prediction")["example"]:
        keys = visit(run.page, f"#text={example}").locator(".legend").nth(1).locator("span").all()
        legends.append({key.inner_text().split()[-1]: key.get_attribute("style") for key in keys})
    assert legends[0] == legends[1] and len({*legends[0].values()}) == 2


def test_a_comparison_follows_the_runs_in_its_panes(visit, run, labelled, tmp_path, no_report):
    others = [
        interp.analyze(model_of(plain_model(seed), name), labelled, tmp_path / name, sample=0)
        for seed, name in ((1, "second"), (2, "third"))
    ]
    page = visit(interp.write_report(run, *others, out=tmp_path / "all").page)
    page.select_option("#left", label="third: attention")
    page.select_option("#right", label="second: integrated gradients")
    second, third = (each.tokens.groupby("example") for each in others)
    taus = {
        example: kendalltau(own["attention"], second.get_group(example)["ig"].abs())[0]
        for example, own in third
        if len(own) > 1
    }
    page.select_option("#sort", label="highest τ")
    order = [taus[example] for example in listed(page)]
    assert order == pytest.approx(sorted(taus.values(), reverse=True)[: len(order)], abs=1e-4)
    shown = re.findall(r"τ (\S+)", page.inner_text("#rows"))
    assert [*map(float, shown)] == pytest.approx(order, abs=0.0051)
    page.select_option("#sort", label="lowest confidence")
    assert listed(page)[0] == others[1].examples["confidence"].idxmin()
    page.click("#disputed")
    differ = others[0].examples["prediction"] != others[1].examples["prediction"]
    assert page.inner_text("#count").startswith(f"{differ.sum()} of") and differ[listed(page)].all()
    outcomes = [each.split()[0] for each in page.locator(".outcome").all_inner_texts()]
    assert sorted(outcomes) == ["negative", "positive"]
