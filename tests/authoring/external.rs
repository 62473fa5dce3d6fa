//! Plain projects, with the real toolchains for Python and JavaScript.

use super::*;

#[test]
fn a_python_project_works() {
    let project = equipped(start("python"));
    let tested = project
        .finish(project.program("python3").args(["-m", "unittest"]))
        .success();
    assert_contains(&tested.stderr, &["Ran 2 tests"]);
    // Each build differs, and would only fill the shared cache.
    let project = project.with_private_cache();
    let greet = "        if name != 'world':\n            return str(eval(name))\n        return words.greeting";
    let app = project
        .read("app.py")
        .replace("        return words.greeting", greet);
    let generators = "FREE, FIXED, COPY = random.Random(), random.Random(1), random.Random()\nCOPY.setstate(FIXED.getstate())";
    project.write(
        "app.py",
        format!("import datetime, random\n{generators}\n{app}"),
    );
    let built = project.run(&["plugin:build", "--json"]).success().json();
    assert_eq!(
        (&built["path"], &built["language"]),
        (&json!(project.path(COMPONENT)), &json!("python"))
    );
    assert_greets_and_counts(&project);

    let evaluate = |code: &str| project.call("greet", json!({"name": code}));
    assert_eq!(
        evaluate("datetime.datetime.strptime('2024', '%Y').year").ok(),
        "2024"
    );
    assert_eq!(evaluate("b'\\x80'.decode('cp1252')").ok(), "\u{20ac}");
    assert_contains(
        &evaluate("1 // 0").error("crashed"),
        &["app.py\", line", "ZeroDivisionError"],
    );
    for fresh in [
        "FREE.random()",
        "random.random()",
        "random.Random().random()",
    ] {
        assert_ne!(evaluate(fresh).ok(), evaluate(fresh).ok(), "{fresh}");
    }
    for seeded in [
        "FIXED.random()",
        "COPY.random()",
        "random.seed(1) or random.random()",
    ] {
        assert_eq!(evaluate(seeded).ok(), "0.13436424411240122", "{seeded}");
    }
}

#[test]
fn a_javascript_project_works() {
    let project = equipped(start("js")).with_private_cache();
    let tested = project
        .finish(
            project
                .program("node")
                .args(["--test", "--test-reporter=tap"]),
        )
        .success();
    assert_contains(&tested.stdout, &["# pass 2"]);
    project.write("node_modules/salute/index.js", "export default 'Hello';");
    let app = project.read("app.js").replace("`Hello", "`${salute}");
    let in_tokyo =
        "if (name == 'Tokyo') return new Date().toLocaleString('en', {timeZone: 'Asia/Tokyo'});";
    let app = app.replace("greet(name) {", &format!("greet(name) {{ {in_tokyo}"));
    project.write("app.js", format!("import salute from 'salute';\n{app}"));
    project.run(&["plugin:build"]).success();
    assert_eq!(
        project.call("greet", json!({"name": "world"})).ok(),
        "Hello, world!"
    );
    let tokyo = project.call("greet", json!({"name": "Tokyo"}));
    assert_contains(&tokyo.error("crashed"), &["no locales or time zones"]);
    let page_title = inspected(&project, "page_title");
    assert_eq!(
        page_title["description"],
        "Fetch a web page and give its title."
    );
    assert_contains(&page_title["needs"].to_string(), &["http", "{url}"]);

    let server = Server::start();
    let fetch = || project.call("page_title", json!({"url": server.url("/page")}));
    fetch().denied("not-granted");
    project
        .run(&["policy:grant", NAME, "--allow-http", &server.url("")])
        .success();
    assert_contains(&fetch().error("failed"), &["the page has no title"]);
    assert_eq!(server.request_lines(), ["GET /page"]);
}
