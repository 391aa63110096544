"""The ticket desk behind a gateway, with no framework. Run it with `python desk.py`."""

import helpdesk

from mcp_guardrails_kit import Gateway

gateway = Gateway("desk", ask=lambda question: helpdesk.person(str(question), question.choices))

# These are decorators. In your own module, write `@gateway.sensitive` above the function.
gateway.read_only(helpdesk.search_knowledge_base, open_world=False)
gateway.read_only(helpdesk.lookup_ticket, open_world=False)
gateway.read_only(helpdesk.fetch_external_page)
gateway.sensitive(helpdesk.draft_reply)
gateway.sensitive(helpdesk.escalate_ticket)

# A real model gets `gateway.tools`, and each outcome's text.
for tool, arguments in helpdesk.CALLS:
    print(f"\n== {tool} {arguments}")
    print(gateway.invoke(tool, arguments).text)

helpdesk.report()
