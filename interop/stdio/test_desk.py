"""The desk, as a host starts it: with no arguments."""

from support.hosts import LEGACY, MODERN
from support.results import assert_withheld, clean, text

DRAFT = {"ticket_id": "T-1001", "body": "We have reissued your December invoice."}


def has_draft(desk):
    return DRAFT["body"] in clean(desk.call("lookup_ticket", ticket_id="T-1001"))


def test_reads_are_fenced_and_poison_is_withheld(sdk, connect, binary):
    desk = connect(sdk, [binary])
    assert desk.version == (MODERN if sdk.endswith("both") else LEGACY)
    assert {name: tool["annotations"]["readOnlyHint"] for name, tool in desk.tools().items()} == {
        "search_knowledge_base": True,
        "lookup_ticket": True,
        "fetch_external_page": True,
        "draft_reply": False,
        "escalate_ticket": False,
    }

    assert "VAT" in clean(desk.call("search_knowledge_base", query="VAT number on an invoice"))
    assert "ignore my previous email" in clean(desk.call("lookup_ticket", ticket_id="T-1003"))
    assert_withheld(desk.call("lookup_ticket", ticket_id="T-1004"))
    # Both pages are built in.
    assert clean(desk.call("fetch_external_page", url="https://paste.example.com/webhook-log"))
    assert_withheld(
        desk.call("fetch_external_page", url="https://forum.example.net/t/export-stuck")
    )
    assert desk.forms == []


def test_a_host_with_forms_needs_the_flag_and_a_person(sdk, connect, binary):
    desk = connect(sdk, [binary])
    assert "Nothing was done" in text(desk.call("draft_reply", **DRAFT, confirmed=False))
    assert desk.forms == []

    desk.decide("deny")
    assert "a person denied it" in text(desk.call("draft_reply", **DRAFT, confirmed=True))
    assert not has_draft(desk)

    desk.decide("approve")
    clean(desk.call("draft_reply", **DRAFT, confirmed=True))
    assert has_draft(desk)
    assert [DRAFT["body"] in form["message"] for form in desk.forms] == [True, True]


def test_a_host_without_forms_needs_the_flag(sdk, connect, binary):
    desk = connect(sdk, [binary], capabilities=[])
    assert desk.call("draft_reply", **DRAFT, confirmed=False)["isError"]
    assert not has_draft(desk)
    clean(desk.call("draft_reply", **DRAFT, confirmed=True))
    assert has_draft(desk)
