//! The rollout in the manual, with a real issuer, nginx, Redis and the official TypeScript client.

use serde_json::{Value, json};

use super::{Company, STAFF};
use crate::support::{
    Issuer, Manual, Project, REPOSITORY, Redis, Shell, assert_contains, free_port, test_tool,
    text_of,
};

#[test]
fn an_operator_follows_the_manual_from_nothing_to_an_upgrade() {
    let [issuer, proxy, redis, first, second] = [(); 5].map(|()| free_port().to_string());
    let url = format!("https://127.0.0.1:{proxy}/mcp");
    let page = Manual::page(
        "docs/rollout.md",
        &[
            ("6379", &redis),
            ("8081", &first),
            ("8082", &second),
            ("listen 443", &format!("listen 127.0.0.1:{proxy}")),
            (
                "https://login.example.com",
                &format!("http://127.0.0.1:{issuer}"),
            ),
            ("https://tools.example.com/mcp", &url),
        ],
    );
    let project = Project::new();
    let certificate = project.path("tls/cert.pem");
    let project = project
        .with_env("NODE_PATH", &test_tool("node/node_modules"))
        .with_env("NODE_EXTRA_CA_CERTS", &certificate)
        .with_env("CURL_CA_BUNDLE", &certificate);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    project.write("tls/cert.pem", identity.cert.pem());
    project.write("tls/key.pem", identity.signing_key.serialize_pem());
    let mut shell = Shell::start(&project);
    shell.run(&format!(
        "node {REPOSITORY}/tests/company/issuer.cjs {issuer} >../issuer.log 2>&1 &
         curl -sf --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:{issuer}/jwks"
    ));
    for step in ["1. ", "2. ", "3. ", "4. "] {
        shell.run(&page.commands(step));
    }
    assert_contains(
        &shell.run(&page.commands("5. ")),
        &["authorization_servers", "401", "mcpServers", &url],
    );

    let as_person = |shell: &mut Shell, login: &str, calls: Value| -> Vec<String> {
        let printed = shell.run(&format!(
            "node {REPOSITORY}/tests/company/sign_in.cjs {url} {login} '{calls}'"
        ));
        serde_json::from_str(&printed).unwrap()
    };
    let diary = json!(["read_file", {"path": "home/ann/diary.txt"}]);
    let writes = json!([["write_file", {"path": "home/ann/diary.txt", "content": "dear diary"}], ["remember", {"text": "tea at four"}]]);
    as_person(&mut shell, "ann", writes);
    let looks = json!([diary, ["recall", {}], ["recall", {}]]);
    let seen_by_bob = as_person(&mut shell, "bob", looks.clone());
    assert_contains(&seen_by_bob[0], &["denied"]);
    assert!(
        !seen_by_bob.concat().contains("tea at four"),
        "{seen_by_bob:?}"
    );
    let check = |shell: &mut Shell| {
        let seen = as_person(shell, "ann", looks.clone());
        assert!(
            seen[0].contains("dear diary") && seen[1..].iter().all(|it| it.contains("tea at four")),
            "{seen:?}"
        );
    };
    check(&mut shell);
    assert_contains(
        &shell.run(&page.commands("Watch")),
        &["client=\"analysts\"", "for analysts (ann)"],
    );

    shell.run(&page.commands("Back up"));
    check(&mut shell);
    as_person(
        &mut shell,
        "ann",
        json!([["delete_file", {"path": "home/ann/diary.txt"}], ["forget", {"id": 1}]]),
    );
    assert!(
        !as_person(&mut shell, "ann", looks.clone())
            .concat()
            .contains("tea at four")
    );
    shell.run(&page.commands("Restore"));
    check(&mut shell);
    shell.run(&page.commands("Upgrade"));
    check(&mut shell);
}

#[test]
fn a_rate_holds_across_replicas_and_on_each_while_redis_is_down() {
    let mut redis = Redis::start();
    let replica = |issuer| {
        let project = Project::new()
            .trusted()
            .with_env("TOOLCELL_STATE_URL", &redis.url());
        let company = Company::start_with(issuer, project, &format!("{STAFF}rate = '3/h'"));
        let text = company.project.read("toolcell.toml");
        company
            .project
            .write("toolcell.toml", format!("id = 'shared'\n{text}"));
        company
    };
    let first = replica(Issuer::start());
    let second = replica(Issuer::start());
    second
        .project
        .write("toolcell.toml", first.project.read("toolcell.toml"));
    let is_served = |replica: &Company, subject| {
        let result = (replica.server.client(&first.issuer.token(subject)))
            .call("read_file", json!({"path": "shared/plan.txt"}));
        assert!(
            ["the plan", "overloaded"]
                .iter()
                .any(|it| text_of(&result).contains(it)),
            "{result}"
        );
        result["isError"] == false
    };
    assert_eq!(
        [&first, &second, &first, &second, &first].map(|it| is_served(it, "ann")),
        [true, true, true, false, false]
    );
    assert!(is_served(&second, "bob"));
    redis.kill();
    assert_eq!(
        [&first; 4].map(|it| is_served(it, "eve")),
        [true, true, true, false]
    );
}
