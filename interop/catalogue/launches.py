"""How to start each server in the catalogue, with dummy credentials.

Each is environment settings, then the command. It runs in a new folder that is also its home, and
that holds the files below. Options switch on all the tools that the server's entry names.
"""

import json

LAUNCHES = {
    "atlassian": """
        JIRA_URL=https://example.atlassian.net JIRA_USERNAME=ann@example.com JIRA_API_TOKEN=x
        CONFLUENCE_URL=https://example.atlassian.net/wiki CONFLUENCE_USERNAME=ann@example.com
        CONFLUENCE_API_TOKEN=x TOOLSETS=all FASTMCP_CHECK_FOR_UPDATES=off mcp-atlassian""",
    "aws-documentation": "awslabs.aws-documentation-mcp-server",
    "brave": "BRAVE_API_KEY=x brave-search-mcp-server",
    "brave-archived": "BRAVE_API_KEY=x mcp-server-brave-search",
    "chrome-devtools": """
        CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS=1
        chrome-devtools-mcp --no-usage-statistics --experimentalVision""",
    "context7": "context7-mcp",
    "dbhub": "dbhub --transport stdio --dsn sqlite:///:memory:",
    "duckduckgo": "duckduckgo-mcp-server",
    "everything": "mcp-server-everything stdio",
    "exa": "EXA_API_KEY=x exa-mcp-server",
    "fetch": "mcp-server-fetch",
    "figma": "FIGMA_API_KEY=x DO_NOT_TRACK=1 figma-developer-mcp --stdio",
    "filesystem": "mcp-server-filesystem .",
    "firecrawl": "FIRECRAWL_API_KEY=x firecrawl-mcp",
    "git": "mcp-server-git",
    "github-archived": "GITHUB_PERSONAL_ACCESS_TOKEN=x mcp-server-github",
    "gitlab-archived": "GITLAB_PERSONAL_ACCESS_TOKEN=x mcp-server-gitlab",
    "gmail": "GMAIL_OAUTH_PATH=oauth.json gmail-mcp",
    "google-calendar": "GOOGLE_OAUTH_CREDENTIALS=oauth.json google-calendar-mcp",
    "google-maps": "GOOGLE_MAPS_API_KEY=x mcp-server-google-maps",
    "memory": "mcp-server-memory",
    "notion": "NOTION_TOKEN=x notion-mcp-server",
    "perplexity": "PERPLEXITY_API_KEY=x perplexity-mcp",
    "playwright": "playwright-mcp --caps vision,pdf",
    "postgres": "mcp-server-postgres postgresql://127.0.0.1/x",
    "puppeteer": "mcp-server-puppeteer",
    "redis": "mcp-server-redis redis://127.0.0.1:6379",
    "sentry": "SENTRY_ACCESS_TOKEN=x OPENAI_API_KEY=x sentry-mcp --all-skills",
    "sequential-thinking": "mcp-server-sequential-thinking",
    "slack": "SLACK_BOT_TOKEN=x SLACK_TEAM_ID=x mcp-server-slack",
    "sqlite": "mcp-server-sqlite --db-path notes.db",
    # The docs feature is left out, since listing its one tool needs the network.
    "supabase": """
        SUPABASE_ACCESS_TOKEN=x mcp-server-supabase
        --features account,branching,database,debugging,development,functions,storage""",
    "tavily": "TAVILY_API_KEY=x tavily-mcp",
    "time": "mcp-server-time",
}

_OAUTH_CLIENT = {"client_id": "x", "client_secret": "x", "redirect_uris": ["http://localhost"]}
FILES = {"oauth.json": json.dumps({"installed": _OAUTH_CLIENT})}
