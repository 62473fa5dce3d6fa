//! The checks on a token, and the issuer's keys.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::{Company, STAFF, list_with};
use crate::support::{AUDIENCE, Issuer, Project, Server, SigningKey, assert_contains, wait_until};

const METADATA: &str = "https://tools.example.com/.well-known/oauth-protected-resource/mcp";

#[test]
fn a_client_with_no_token_is_told_where_to_get_one() {
    let company = Company::start(
        "[clients.a]\nclaims = { scope = 'tools' }\n[clients.b]\nclaims = { scope = 'admin' }",
    );
    let (status, reply) =
        company
            .server
            .post("host: tools.example.com\r\n", "tools/list", json!({}));
    assert_eq!(status, 401);
    let challenge = format!(
        "www-authenticate: Bearer resource_metadata=\"{METADATA}\", scope=\"admin tools\"\r\n"
    );
    assert_contains(&reply, &[&challenge]);
    for path in ["/mcp", ""] {
        let metadata = company
            .server
            .get(&format!("/.well-known/oauth-protected-resource{path}"));
        assert_eq!(
            serde_json::from_str::<Value>(&metadata).unwrap(),
            json!({
                "resource": AUDIENCE,
                "authorization_servers": [company.issuer.name()],
                "bearer_methods_supported": ["header"],
                "scopes_supported": ["admin", "tools"],
            })
        );
    }

    let with = |claims| {
        list_with(
            &company.server,
            &company
                .issuer
                .key
                .sign(&company.issuer.claims("ann", claims)),
        )
    };
    let (status, reply) = with(json!({"scope": "toolset other"}));
    assert_eq!(status, 403);
    assert_contains(&reply, &["scope=\"tools\", error=\"insufficient_scope\""]);
    for claims in [
        json!({"scope": "openid tools"}),
        json!({"scp": ["tools"]}),
        json!({"scp": "admin"}),
    ] {
        assert_eq!(with(claims).0, 200);
    }
}

#[test]
fn only_a_token_that_passes_every_check_runs_anything() {
    let company = Company::start(STAFF);
    let (issuer, now) = (&company.issuer, get_current_timestamp());
    let signed = |changes| issuer.key.sign(&issuer.claims("ann", changes));
    let (good, claims) = (issuer.token("ann"), issuer.claims("ann", json!({})));
    let encoded = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let parts = Vec::from_iter(good.split('.'));
    let public_key =
        EncodingKey::from_secret(issuer.key.published().to_string().as_bytes()).unwrap();
    let by_public_key = jsonwebtoken::encode(&Header::default(), &claims, &public_key).unwrap();
    let other_claims = encoded(&issuer.claims("ann", json!({"admin": true})));
    let cases = [
        ("a.b.c".to_owned(), 401),
        ("....".into(), 401),
        (
            format!("{}.{}.", encoded(&json!({"alg": "none"})), parts[1]),
            401,
        ),
        (format!("{}.{}.", parts[0], parts[1]), 401),
        (format!("{}.{other_claims}.{}", parts[0], parts[2]), 401),
        (by_public_key, 401),
        (SigningKey::new("first").sign(&claims), 401),
        (SigningKey::new("unknown").sign(&claims), 401),
        (signed(json!({"exp": now - 1})), 401),
        (signed(json!({"exp": null})), 401),
        (signed(json!({"exp": "9999999999"})), 401),
        (signed(json!({"nbf": now + 600})), 401),
        (signed(json!({"nbf": "never"})), 401),
        (signed(json!({"aud": "https://other.example.com/mcp"})), 401),
        (signed(json!({"aud": null})), 401),
        (signed(json!({"aud": []})), 401),
        (signed(json!({"iss": issuer.name() + "/"})), 401),
        (signed(json!({"iss": null})), 401),
        (signed(json!({"sub": null})), 401),
        (signed(json!({"sub": ""})), 401),
        (signed(json!({"sub": "a".repeat(256)})), 401),
        (signed(json!({"padding": "a".repeat(16 << 10)})), 401),
        (signed(json!({"groups": ["staffers"]})), 403),
        (signed(json!({"groups": "all staff"})), 403),
        (signed(json!({"groups": null})), 403),
        (good.clone(), 200),
        (signed(json!({"groups": "staff", "nbf": now + 5})), 200),
        (signed(json!({"aud": ["other", AUDIENCE]})), 200),
    ];
    for (at, (token, expected)) in cases.iter().enumerate() {
        let path = format!("home/ann/{at}");
        let call = json!({"name": "write_file", "arguments": {"path": path, "content": ""}});
        let (status, reply) = (company.server).post(
            &format!("authorization: Bearer {token}\r\n"),
            "tools/call",
            call,
        );
        assert_eq!(
            (status, company.project.exists(&path)),
            (*expected, *expected == 200),
            "{at}: {reply}"
        );
        assert_eq!(
            reply.contains("error=\"invalid_token\""),
            status == 401,
            "{at}: {reply}"
        );
    }
    let in_query = company
        .server
        .send(&format!("POST /mcp?access_token={good}"), "", "{}");
    assert_eq!(in_query.0, 401);
    company.server.await_logged("has expired (from 127.0.0.1:");
}

#[test]
fn a_token_that_was_accepted_stops_working_when_it_expires() {
    let company = Company::start(STAFF);
    let (mut token, mut expires) = (String::new(), 0);
    wait_until("a short-lived token is accepted", || {
        expires = get_current_timestamp() + 2;
        token = company
            .issuer
            .key
            .sign(&company.issuer.claims("ann", json!({"exp": expires})));
        list_with(&company.server, &token).0 == 200
    });
    wait_until("it has expired", || get_current_timestamp() >= expires);
    assert_eq!(list_with(&company.server, &token).0, 401);
}

#[test]
fn a_new_key_works_at_once_and_a_withdrawn_one_stops() {
    let company = Company::start(STAFF);
    let (old, new) = (company.issuer.token("ann"), SigningKey::new("second"));
    assert_eq!(list_with(&company.server, &old).0, 200);
    let unusable = [
        json!({"kty": "unheard-of"}),
        json!({"kty": "oct", "k": "c2VjcmV0", "kid": "second"}),
    ];
    company
        .issuer
        .publish(Some([&unusable[..], &[new.published()]].concat()));
    let token = new.sign(&company.issuer.claims("ann", json!({})));
    assert_eq!(
        [&token, &old].map(|it| list_with(&company.server, it).0),
        [200, 401]
    );
}

#[test]
fn unknown_keys_do_not_flood_the_issuer() {
    let company = Company::start(STAFF);
    assert_eq!(
        list_with(&company.server, &company.issuer.token("ann")).0,
        200
    );
    let (claims, started) = (
        company.issuer.claims("ann", json!({})),
        get_current_timestamp(),
    );
    for number in 0..100 {
        let token = SigningKey::new(&number.to_string()).sign(&claims);
        assert_eq!(list_with(&company.server, &token).0, 401);
    }
    let fetches = company
        .issuer
        .requests()
        .iter()
        .filter(|it| it.path() == "/keys")
        .count();
    // One at the start, and then one in each ten seconds.
    assert!(
        fetches as u64 <= 2 + (get_current_timestamp() + 1 - started) / 10,
        "{fetches}"
    );
}

#[test]
fn while_the_issuer_is_down_its_known_keys_work_even_after_an_edit() {
    let company = Company::start(STAFF);
    assert_eq!(
        list_with(&company.server, &company.issuer.token("ann")).0,
        200
    );
    company.issuer.publish(None);
    let unknown = SigningKey::new("second").sign(&company.issuer.claims("ann", json!({})));
    assert_eq!(list_with(&company.server, &unknown).0, 503);
    company
        .server
        .await_logged("cannot get the keys of the issuer");
    company.edit(&format!("{STAFF}rate = '100/s'"));
    assert_eq!(
        list_with(&company.server, &company.issuer.token("bob")).0,
        200
    );
}

#[test]
fn a_server_that_starts_before_its_issuer_admits_people_once_that_is_up() {
    let issuer = Issuer::start();
    issuer.publish(None);
    let company = Company::start_with(issuer, Project::new().trusted(), STAFF);
    let (issuer, token) = (&company.issuer, company.issuer.token("ann"));
    let expired = issuer.key.sign(&issuer.claims("ann", json!({"exp": 1})));
    assert_eq!(
        [&token, &expired].map(|it| list_with(&company.server, it).0),
        [503, 401]
    );
    issuer.publish(Some(vec![issuer.key.published()]));
    wait_until("the keys are there", || {
        list_with(&company.server, &token).0 == 200
    });
}

#[test]
fn a_token_reaches_no_tool_no_file_and_no_other_server() {
    let site = Server::start();
    let project = Project::new().trusted();
    project.install("probe", "probe.wasm");
    let tables = format!(
        "[audit]\narguments = true\n{STAFF}[plugins.probe]\nsource = 'probe.wasm'\nprefix = 'probe'\nhttp = ['{}']",
        site.url("")
    );
    let company = Company::start_with(Issuer::start(), project, &tables);
    let token = company.issuer.token("ann");
    let echoed = company
        .server
        .client(&token)
        .call("probe_fetch", json!({"url": site.url("/echo")}));
    assert_eq!(site.request_lines(), ["GET /echo"], "{echoed}");
    assert_eq!(list_with(&company.server, &format!("{token}x")).0, 401);
    company.server.await_logged("with 401");

    let signature = token.rsplit('.').next().unwrap();
    let stored = company
        .project
        .files_under("../toolcell-home/data")
        .into_iter();
    let mut seen = Vec::from_iter(stored.map(|file| {
        String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
    }));
    seen.extend([
        echoed.to_string(),
        company.server.printed("stderr"),
        format!("{:?}", (site.requests(), company.issuer.requests())),
    ]);
    assert!(seen.iter().all(|text| !text.contains(signature)));
}

#[test]
fn the_first_client_whose_claims_all_match_is_the_caller() {
    let company = Company::start(
        "[clients.leads]\nclaims = { groups = 'staff', realm_access.roles = 'lead', verified = true }\nonly = ['read_*']\n\
         [clients.staff]\nclaims = { groups = 'staff' }\nonly = ['write_file']",
    );
    for (changes, is_lead) in [
        (
            json!({"realm_access": {"roles": ["lead"]}, "verified": true}),
            true,
        ),
        (
            json!({"realm_access": {"roles": ["lead"]}, "verified": "true"}),
            false,
        ),
        (json!({"verified": true}), false),
    ] {
        let token = company
            .issuer
            .key
            .sign(&company.issuer.claims("ann", changes));
        let listed = list_with(&company.server, &token).1;
        let has = |tool| listed.contains(&format!("\"name\":\"{tool}\""));
        assert_eq!(
            [has("read_file"), has("read_files"), has("write_file")],
            [is_lead, is_lead, !is_lead]
        );
    }
}
