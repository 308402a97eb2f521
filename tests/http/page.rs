//! The page's files. What they do in a browser is tested in `tests/browser`.

use std::fs;
use std::path::Path;

use crate::server::Server;

const NO_TOKEN: &[(&str, &str)] = &[("Authorization", "")];

#[test]
fn every_file_of_the_page_is_served_unchanged_without_the_token() {
    let server = Server::start();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web/page")).unwrap() {
        let path = file.unwrap().path();
        let (name, contents) = (path.file_name().unwrap().display(), fs::read_to_string(&path).unwrap());
        // The one thing that the server fills in.
        let contents = contents.replace("BUSY_PHASES", "thinking tool compacting working");
        let (route, r#type) = match path.extension().unwrap().to_str().unwrap() {
            "html" => ("/".into(), "text/html"),
            "js" => (format!("/page/{name}"), "text/javascript"),
            "css" => (format!("/page/{name}"), "text/css"),
            "svg" => (format!("/page/{name}"), "image/svg+xml"),
            _ => continue,
        };
        assert!(server.send(&format!("GET {route}"), NO_TOKEN, "").text(200, r#type) == contents, "{name}");
    }
}

#[test]
fn a_path_that_only_begins_like_the_pages_needs_the_token() {
    let server = Server::start();
    for path in ["/page/", "/page/types.d.ts", "/page/../api/v1/agents", "/page/main.js/x", "//api/v1/agents"]
    {
        server.send(&format!("GET {path}"), NO_TOKEN, "").error(401, "unauthorized");
    }
}

#[test]
fn no_answer_may_be_framed_cached_or_run_inline_script() {
    let server = Server::start();
    for reply in [server.get("/"), server.get("/api/v1/agents"), server.send("GET /metrics", NO_TOKEN, "")] {
        for part in [
            "default-src 'none'",
            "script-src 'self' 'sha256-",
            "frame-ancestors 'none'",
            "nosniff",
            "no-store",
        ] {
            assert!(reply.head.contains(part), "{part} is not in {}", reply.head);
        }
        assert!(!reply.head.contains("unsafe"));
    }
}
