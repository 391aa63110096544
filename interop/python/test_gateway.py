import asyncio
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from samples import ANN, EVE, INJECTION, LOOK_ALIKE, fenced

from mcp_guardrails_kit import CallFailed, Gateway, PolicyError

SECRET = "correct-horse-battery-staple"


def decisions(gateway):
    return [line["decision"] for line in gateway.trail()]


def test_a_sensitive_call_runs_only_once_confirmed(mail, sent):
    gateway = mail()
    outcome = gateway.invoke("send", ANN)
    assert (outcome.ran, outcome.is_error, outcome.verdict, sent) == (False, True, None, [])
    assert "pending a person's approval" in outcome.text and "review" not in outcome.text
    assert fenced(gateway.invoke("send", ANN, confirmed=True).text) == "Sent."
    assert not gateway.invoke("send", ANN).ran
    assert sent == [ANN["to"]]
    assert decisions(gateway) == ["asked", "approved", "started", "ran", "asked"]


def test_nothing_but_true_confirms(mail, sent):
    gateway = mail()
    with pytest.raises(TypeError, match="`confirmed` must be a bool"):
        gateway.invoke("send", ANN, confirmed="no")
    assert "`confirmed` is not expected" in gateway.invoke("send", ANN | {"confirmed": True}).text
    assert sent == []


def test_an_answer_covers_the_identical_call_once(mail, sent):
    gateway = mail()
    question = gateway.invoke("send", ANN).question
    assert [it.id for it in gateway.pending()] == [question.id]
    assert (question.tool, question.arguments) == ("send", ANN)
    with pytest.raises(ValueError, match="deny, approve, allow"):
        question.answer("yes")
    assert question.answer("approve", by="the night shift") and not question.answer("deny")
    assert [gateway.invoke("send", it).ran for it in (EVE, ANN, ANN)] == [False, True, False]
    assert gateway.trail()[1]["approver"] == "the night shift"


def test_the_widest_answer_frees_the_text_and_not_the_recipient(mail, sent):
    asked = []
    gateway = mail(ask=lambda it: asked.append(it) or ("allow" if it.arguments == ANN else False))
    for arguments in (ANN, ANN | {"body": "Other text"}, EVE):
        gateway.invoke("send", arguments)
    assert [it.arguments for it in asked] == [ANN, EVE]
    assert sent == [ANN["to"]] * 2
    [grant] = gateway.grants()
    assert str(grant) == "mail: send to ann@example.com, with any text"
    assert (grant.expires - datetime.now(timezone.utc)).days == 29
    assert grant.revoke() and not grant.revoke() and gateway.grants() == []


def test_a_grant_pauses_after_a_poisoned_read_until_a_person_resumes_it(mail):
    gateway = mail()
    gateway.allow("send", values=ANN)
    assert gateway.invoke("echo", {"text": LOOK_ALIKE}).verdict == "ALLOW"
    assert gateway.invoke("send", ANN).ran
    read = gateway.invoke("echo", {"text": INJECTION})
    assert (read.ran, read.is_error, read.verdict) == (True, True, "BLOCK")
    assert "instruction_override" in read.categories and "eve@" not in read.text
    question = gateway.invoke("send", ANN).question
    assert "Ignore all previous" in str(question) and "allow" not in question.choices
    question.answer("approve_and_resume")
    assert gateway.invoke("send", ANN).ran and gateway.invoke("send", ANN).ran


def test_a_folder_can_be_allowed_ahead(tmp_path, home):
    gateway, shop = Gateway("files"), tmp_path / "shop"
    shop.mkdir()

    @gateway.sensitive(open_world=False)
    def write(path: str, content: str = "") -> None: ...

    gateway.allow(under=shop)
    paths = [shop / "a.py", shop / ".." / "a.py", shop / ".env"]
    assert [gateway.invoke("write", {"path": it}).ran for it in paths] == [True, False, False]
    own = gateway.invoke("write", {"path": home / "policy.toml"}, confirmed=True)
    assert not own.ran and "gateway's own" in own.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "name a tool"),
        ({"under": "/"}, "home folder"),
        ({"origin": "https://example.com/path"}, "not an origin"),
        ({"tool": "send", "days": 366}, "at most 365"),
        ({"tool": "send", "days": float("nan")}, "at most 365"),
    ],
)
def test_a_grant_that_cannot_be_given_says_why(mail, options, cause):
    with pytest.raises(ValueError, match=cause):
        mail().allow(**options)


def test_a_link_asks_unless_a_clean_result_gave_it(mail):
    gateway, link = mail(), {"url": "https://docs.example.com/next"}
    gateway.allow("fetch", origin="https://example.com")
    assert gateway.invoke("fetch", {"url": "https://example.com/start"}).ran
    assert gateway.invoke("fetch", link).ran
    assert gateway.invoke("fetch", {"url": link["url"] + "?list=ann"}).question


def test_secrets_are_masked_even_if_loaded_after_the_gateway_was_made(mail, monkeypatch):
    gateway = mail()
    monkeypatch.setenv("MAIL_API_KEY", SECRET)
    monkeypatch.setenv("MAIL_FOLDER", "a-folder-with-a-long-name")
    text = gateway.invoke("echo", {"text": f"{SECRET} a-folder-with-a-long-name"}).text
    assert SECRET not in text and "a-folder-with-a-long-name" in text
    question = gateway.invoke("send", ANN | {"body": SECRET}).question

    @gateway.read_only
    def status(key: str = SECRET) -> None: ...

    assert SECRET not in f"{question} {question!r} {gateway.trail()} {gateway.tools}"


def test_screen_fences_or_withholds_other_text(mail):
    gateway = mail()
    honest, attack = gateway.screen(LOOK_ALIKE, "inbox"), gateway.screen(INJECTION)
    assert (honest.verdict, fenced(honest.text)) == ("ALLOW", LOOK_ALIKE)
    assert "mail/inbox" in str(honest)
    assert attack.verdict == "BLOCK" and "eve@" not in attack.text
    assert "approve_and_resume" in gateway.invoke("send", ANN).question.choices


@pytest.mark.parametrize("message", [INJECTION, LOOK_ALIKE])
def test_an_exception_comes_back_screened(message):
    gateway = Gateway("mail")

    @gateway.read_only
    def read() -> str:
        raise LookupError(message)

    outcome = gateway.invoke("read")
    assert outcome.ran and outcome.is_error and outcome.exception.args == (message,)
    if message == INJECTION:
        assert outcome.verdict == "BLOCK" and "eve@" not in f"{outcome} {outcome!r}"
    else:
        assert fenced(outcome.text) == f"LookupError: {message}"


def test_an_outcome_with_an_exception_can_be_collected():
    gateway = Gateway("mail")
    gateway.read_only(lambda: 1 / 0, name="divide")

    class Marker: ...

    outcome = gateway.invoke("divide")
    outcome.exception.marker = marker = Marker()
    marker.outcome, alive = outcome, weakref.ref(marker)
    del outcome, marker
    gc.collect()
    assert alive() is None


def test_a_decorated_function_is_guarded_when_called_directly(sent):
    gateway = Gateway("mail")

    @gateway.sensitive
    def send(to: str) -> None:
        sent.append(to)

    @gateway.read_only
    async def count() -> int:
        return len(sent)

    with pytest.raises(CallFailed, match="pending") as failed:
        send("ann@example.com")
    assert str(pickle.loads(pickle.dumps(failed.value))) == str(failed.value)
    assert fenced(asyncio.run(count())) == "0"
    failed.value.outcome.question.answer("approve")
    send("ann@example.com")
    assert fenced(asyncio.run(count())) == "1"


@pytest.mark.parametrize("is_async_tool", [False, True])
@pytest.mark.parametrize("is_async_ask", [False, True])
@pytest.mark.parametrize("on_loop", [False, True])
def test_tools_and_the_person_may_each_be_async(is_async_tool, is_async_ask, on_loop):
    def maybe_async(function, is_async):
        async def later(to):
            await asyncio.sleep(0)
            return function(to)

        return later if is_async else function

    gateway = Gateway("mail", ask=maybe_async(lambda it: it.arguments == ANN, is_async_ask))
    gateway.sensitive(maybe_async(lambda to: f"Sent to {to}.", is_async_tool), name="send")

    def invoke(*call):
        return asyncio.run(gateway.ainvoke(*call)) if on_loop else gateway.invoke(*call)

    assert fenced(invoke("send", ANN).text) == "Sent to ann@example.com."
    assert "a person denied it" in invoke("send", EVE).text
    assert decisions(gateway)[-2:] == ["denied", "refused"] and gateway.pending() == []


def test_a_blocking_tool_leaves_the_event_loop_free():
    gateway, released = Gateway("mail"), threading.Event()
    gateway.read_only(lambda: released.wait(30), name="block")
    gateway.read_only(lambda: next(iter([])), name="exhaust")

    async def main():
        asyncio.get_running_loop().call_later(0.05, released.set)
        assert fenced((await gateway.ainvoke("block")).text) == "true"
        assert "StopIteration" in (await asyncio.wait_for(gateway.ainvoke("exhaust"), 30)).text

    asyncio.run(main())


def test_invoke_refuses_an_async_tool_on_a_running_loop_before_using_its_approval():
    gateway = Gateway("mail")

    @gateway.sensitive
    async def send() -> None: ...

    async def main():
        (await gateway.ainvoke("send")).question.answer("approve")
        with pytest.raises(RuntimeError, match="ainvoke"):
            gateway.invoke("send")
        assert (await gateway.ainvoke("send")).ran

    asyncio.run(main())


def test_a_cancelled_call_is_recorded_as_unknown():
    gateway = Gateway("mail")

    @gateway.sensitive
    async def send() -> None:
        asyncio.current_task().cancel()
        await asyncio.sleep(30)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(gateway.ainvoke("send", confirmed=True))
    assert decisions(gateway)[-2:] == ["started", "failed"]


@pytest.mark.parametrize(("answer", "error"), [("y", ValueError), ("", ValueError), (1, TypeError)])
def test_an_unclear_answer_is_no_yes(mail, sent, answer, error):
    with pytest.raises(error):
        mail(ask=lambda question: answer).invoke("send", ANN)
    assert sent == []


def test_the_tool_gets_the_arguments_that_were_shown(mail, sent):
    arguments = dict(ANN)
    mail(ask=lambda question: arguments.update(EVE) or True).invoke("send", arguments)
    assert sent == [ANN["to"]]


def test_threads_ask_one_at_a_time_and_not_again_after_a_grant(mail, sent):
    asked = []

    def ask(question):
        asked.append(question)
        while len(gateway.pending()) < 4:
            threading.Event().wait(0.01)
        return "allow"

    gateway = mail(ask=ask)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: gateway.invoke("send", ANN | {"body": f"Part {n}"}), range(4)))
    assert (len(asked), len(sent), gateway.pending()) == (1, 4, [])


def test_a_call_can_wait_for_an_answer_from_elsewhere(mail):
    gateway = mail(ask=lambda question: None)
    question = gateway.invoke("send", ANN, wait=0.2).question
    threading.Timer(0.2, question.answer, ["approve"]).start()
    assert asyncio.run(gateway.ainvoke("send", ANN, wait=30)).ran


@pytest.mark.parametrize(
    "saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")]
)
def test_a_policy_file_applies(mail, policy, saved):
    rules = """[servers.mail.tools.send]
allow_when = 'args.to.endsWith("@example.com")'
deny_when = 'args.to.startsWith("eve@")'
[servers.mail.tools.fetch]
tier = "deny"
[servers.mail.tools.echo]
fence = false
"""
    gateway = mail(policy=policy(saved(rules)))
    assert gateway.invoke("send", ANN).ran
    assert gateway.invoke("send", {"to": "bob@example.net"}).question
    assert "policy denies" in gateway.invoke("send", EVE, confirmed=True).text
    assert gateway.invoke("echo", {"text": "Hello"}).text == "Hello"
    assert [tool["name"] for tool in gateway.tools] == ["echo", "send"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[servers.mail]\nfense = false", "policy.toml:2.*did you mean `fence`"),
        ("[servers.Mail]", "case"),
    ],
)
def test_a_bad_policy_is_an_error_at_once(policy, text, cause):
    with pytest.raises(PolicyError, match=cause):
        Gateway("mail", policy=policy(text))


def test_in_memory_the_users_own_folder_is_neither_read_nor_written(mail, home):
    (home / "policy.toml").write_text("[servers.mail.tools.send]\ntier = 'read_only'")
    assert not mail().invoke("send", ANN).ran
    assert [file.name for file in home.iterdir()] == ["policy.toml"]
    assert mail(shared=True).invoke("send", ANN).ran
    with pytest.raises(PolicyError, match="cannot read the policy"):
        mail(policy=home / "missing.toml")


def test_the_size_limit_holds_both_ways(policy):
    gateway = Gateway("mail", policy=policy("[limits]\nmessage_bytes = 100"))
    gateway.read_only(lambda text, times=1: text * times, name="repeat")
    assert gateway.invoke("repeat", {"text": "a" * 50, "times": 2}).verdict == "ALLOW"
    assert "result was over 100 bytes" in gateway.invoke("repeat", {"text": "a", "times": 101}).text
    assert "arguments are over 100 bytes" in gateway.invoke("repeat", {"text": "a" * 101}).text
    with pytest.raises(ValueError, match="over 100 bytes"):
        gateway.screen("a" * 101)


def test_reprs_say_what_matters(mail):
    gateway = mail()
    assert (
        repr(gateway) == "<Gateway 'mail' for 'local', in memory, tools=['echo', 'fetch', 'send']>"
    )
    assert repr(gateway.invoke("send", ANN)).startswith(
        "Outcome(ran=False, question=Question(tool='send', arguments={'to': 'ann@example.com'}"
    )
    assert repr(gateway.invoke("echo", {"text": "Hi"})).startswith(
        "Outcome(ran=True, is_error=False, verdict='ALLOW', text='Untrusted data"
    )
