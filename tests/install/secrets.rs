//! The diff ends up in logs and chats, so it shows no secret.

use serde_json::json;

use crate::{CURSOR, Home};

#[test]
fn the_diff_masks_a_secret_inside_any_argument_or_value() {
    let headers = json!({"Authorization": "Bearer hunter2-hunter2", "Version": "2027-01"});
    for entry in [
        json!({"args": ["shown"], "env": {"OPENAPI_MCP_HEADERS": headers.to_string()}}),
        json!({"args": ["shown", "postgresql://app:hunter2@db.example.com/app"]}),
        json!({"args": ["shown", "--config", headers.to_string()]}),
        json!({"args": ["-c", "shown --token hunter2"]}),
        json!({"args": ["shown"], "env": {"DATABASE": "Server=db;Password=hunter2;"}}),
    ] {
        let mut entry = entry;
        entry["command"] = json!("server");
        let home = Home::with(&[(CURSOR, &json!({"mcpServers": {"it": entry}}).to_string())]);
        let diff = home.run("install --yes");
        assert!(diff.contains("shown") && !diff.contains("hunter2"), "{diff}");
        assert!(home.read(CURSOR).contains("hunter2"));
    }
}
