"""The step that draws a document's clusters and cuts."""

from playwright.sync_api import expect

SENTENCE = ["Ada", "met", "Bob", "and", "she", "waved", "."]


def test_a_later_segment_opens_in_sight_and_a_mention_lights_its_cluster(open_view):
    clusters = [[(0, 1), (4, 5), (1397, 1398)], [(2, 3), (1395, 1396)]]
    example = f"tk.Example(sentences=[{SENTENCE}] * 200, clusters={clusters})"
    call = f"tk.segment_document(tk.samples.tokenizer(), {example}, max_length=64)"
    screen = open_view(call, "example=len(report) - 1")
    last = screen(".tk-mark[data-label='0']").last
    expect(last).to_have_text("she")
    expect(screen(".tk-divider").last).to_be_in_viewport()
    last.hover()
    expect(screen(".tk-namesake")).to_have_count(3)
    screen(".tk-mark[data-label='1']").last.hover()
    expect(screen(".tk-namesake")).to_have_count(2)
