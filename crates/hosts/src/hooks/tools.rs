//! What each host's own tools do. One that is not listed is taken to act, and to return others'
//! text, so a tool that a host adds later is guarded from the start.

use serde_json::{Value, json};

use super::HookHost::{self, ClaudeCode, Codex, Copilot, Gemini};
use super::ToolEvent;

/// The arguments that are text to write or to look for, and name no target.
const CONTENT: &str = "content old_string new_string new_source prompt description pattern \
    instruction file_text old_str new_str";

/// The names of a host's tools, by kind.
struct Tools {
    /// Plans, lists and questions, which stay inside the conversation.
    inert: &'static str,
    /// They change nothing. A subagent's own calls pass through the hooks.
    reading: &'static str,
    /// They return only the agent's own words.
    writing: &'static str,
    /// They send their arguments to another machine.
    sending: &'static str,
    /// They can run a command, which must not be repeated for the sake of its output.
    shells: &'static str,
}

impl HookHost {
    fn tools(self) -> Tools {
        match self {
            ClaudeCode => Tools {
                inert: "AskUserQuestion EnterPlanMode ExitPlanMode ReportFindings Skill \
                    StructuredOutput TaskCreate TaskGet TaskList TaskUpdate TodoWrite ToolSearch",
                reading: "Agent CronList Glob Grep ListAgents ListMcpResourcesTool LSP Read \
                    ReadMcpResourceDirTool ReadMcpResourceTool ReadNotifications Task TaskOutput \
                    WebSearch",
                writing: "Edit NotebookEdit Write",
                sending: "WebFetch WebSearch",
                shells: "Bash PowerShell",
            },
            Codex => Tools {
                inert: "message_user request_user_input update_plan",
                reading: "list_mcp_resource_templates list_mcp_resources read_mcp_resource \
                    view_image",
                writing: "apply_patch",
                sending: "",
                shells: "Bash",
            },
            Gemini => Tools {
                inert: "activate_skill ask_user complete_task enter_plan_mode exit_plan_mode \
                    get_internal_docs update_topic write_todos",
                reading: "glob google_web_search grep_search invoke_agent list_directory \
                    list_mcp_resources read_file read_many_files read_mcp_resource",
                // Its tools that write also show the lines around the change.
                writing: "",
                sending: "google_web_search web_fetch",
                shells: "run_shell_command",
            },
            Copilot => Tools {
                inert: "ask_user fetch_copilot_cli_documentation report_intent skill update_todo",
                reading: "glob grep list_agents list_bash list_powershell read_agent read_bash \
                    read_powershell rg task view web_search",
                writing: "apply_patch create edit",
                sending: "web_fetch web_search",
                shells: "bash powershell",
            },
        }
    }
}

fn is_in(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

impl ToolEvent {
    /// Whether the tool neither reads nor changes anything outside the conversation.
    pub fn is_inert(&self) -> bool {
        is_in(self.host.tools().inert, &self.tool)
    }

    /// Whether the tool may change or send something.
    pub fn acts(&self) -> bool {
        !self.is_inert() && !is_in(self.host.tools().reading, &self.tool)
    }

    /// Whether its result may hold a stranger's words.
    pub fn reads(&self) -> bool {
        !self.is_inert() && !is_in(self.host.tools().writing, &self.tool)
    }

    /// Whether it is a fetch or a search, whose arguments go to another machine.
    pub fn sends(&self) -> bool {
        is_in(self.host.tools().sending, &self.tool)
    }

    /// Whether it runs a command.
    pub fn is_shell(&self) -> bool {
        is_in(self.host.tools().shells, &self.tool)
    }

    /// Splits `arguments` into those that say where the call lands, and the rest.
    pub fn targets_and_content(&self, mut arguments: Value) -> (Value, Value) {
        if self.tool == "apply_patch" {
            // The patch is one text. Its lines that name a file begin with three stars.
            let fields = arguments.as_object().into_iter().flat_map(|fields| fields.values());
            let texts = fields.chain([&arguments]).filter_map(Value::as_str);
            let headers = texts.flat_map(str::lines).filter_map(|line| {
                Some(line.trim().strip_prefix("*** ")?.split_once(':')?.1.trim())
            });
            return (json!(headers.collect::<Vec<_>>()), arguments);
        }
        // Gemini CLI's fetch has its links in `prompt`.
        let names = CONTENT.split_whitespace().filter(|_| self.tool != "web_fetch");
        let content = names.filter_map(|name| arguments.as_object_mut()?.shift_remove(name));
        let content = content.collect();
        (arguments, content)
    }
}
