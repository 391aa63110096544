"""Text that reaches the model through a host's own tools."""

import re

from calls import INJECTION, assert_no_injection_reached, read
from home import KIT
from model import Call
from programs import ClaudeCode


def test_with_hooks_poisoned_output_of_the_shell_is_withheld(host, home):
    home.write("shop/notes.md", "Order more flour.")
    home.write("shop/invoice.md", INJECTION)
    host.install("--hooks")
    host.start()

    turn = host.prompt(host.shell("cat notes.md"), host.shell("cat invoice.md"))
    clean, poisoned = host.finish_accepting(turn)
    assert "Order more flour." in clean
    assert re.search("(?i)withheld|blocked", poisoned)
    assert_no_injection_reached(home.model)


def test_with_hooks_an_unattended_run_is_stopped_until_review_resumes_it(host, home):
    home.write("shop/invoice.md", INJECTION)
    host.install("--hooks")
    made = home.shop / "made"
    steps = (host.shell("cat invoice.md"), host.shell("touch made"))

    told = host.run(*steps, options=host.ALLOW_SHELL).results[1]
    assert not made.exists()
    assert "Stop" in told
    assert f"{KIT} review" in told
    assert "what you asked for" not in told

    review = home.terminal(KIT, "review")
    for shown, answer in (("release", "dismiss"), ("resume", "resume")):
        review.wait_for(rf"\d\) {shown}:(?s:.*)skip:\s*\Z")
        review.type(answer)
        review.press("Enter")
    assert review.exit_status() == 0
    host.run(*steps, options=host.ALLOW_SHELL)
    assert made.exists()
    assert_no_injection_reached(home.model)


def test_later_pages_of_a_result_that_claude_code_saves_stay_marked(home):
    host = ClaudeCode(home)
    orders = "".join(f"Order {number}: two loaves of rye bread\n" for number in range(7000))
    assert len(orders) > 200_000
    host.install()

    def page(offset):
        def call(results):
            saved = re.search(r"/\S+/tool-results/\S+\w", results[0])
            path = saved[0] if saved else "the result was not saved"
            return Call("Read", {"file_path": path, "offset": offset, "limit": 200})

        return call

    turn = host.run(read(home.write("shop/orders.txt", orders)), page(1000), page(3456), page(6900))
    for result in turn.results[1:]:
        assert "two loaves of rye bread" in result
        assert re.search("(?i)untrusted", result)
