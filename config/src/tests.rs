use std::path::Path;

use tidegate_model::{ByteSize, TableName};

use super::*;

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("/etc/tidegate/tidegate.toml")).unwrap()
}

fn refusal(text: &str) -> String {
    Config::parse(text, Path::new("t.toml")).unwrap_err().message
}

fn password_hash() -> String {
    PasswordHash { iterations: 4096, salt: vec![1], stored_key: [2; 32], server_key: [3; 32] }.to_string()
}

#[test]
fn a_grant_covers_what_is_inside_it_and_shows_the_way_there() {
    let config = parse(&format!(
        "users.ada = {{ password = '{}', read = ['lake.web.page_*'], roles = ['sales'] }}\n\
         roles.sales = {{ write = ['lake.sales'] }}",
        password_hash()
    ));
    let proof = Proof::Password(config.users["ada"].password.clone().unwrap());
    let permissions = config.permissions(&Principal { name: "ada".into(), proof });
    let on = |namespace, table| permissions.on_table(&TableName::new("lake", namespace, table));
    assert_eq!([on("web", "page_views"), on("sales", "orders")], [Some(Level::Read), Some(Level::Write)]);
    assert_eq!([on("web", "users"), on("sales_2", "orders"), on("hr", "page_views")], [None; 3]);
    let [web, hr] = ["web", "hr"].map(tidegate_model::Namespace::from_dotted);
    assert!(permissions.sees_namespace("lake", &web) && !permissions.sees_namespace("lake", &hr));
    assert_eq!(permissions.on_namespace("lake", &web), None);

    let unproven = config.permissions(&Principal { name: "ada".into(), proof: Proof::None });
    assert!(!unproven.sees_catalog("lake"));
}

#[test]
fn every_example_loads() {
    let examples = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")).unwrap();
    let mut loaded = 0;
    for path in examples.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "toml") {
        // Examples take their secrets from variables that are not set here.
        let text = std::fs::read_to_string(&path).unwrap().replace("${ADMIN_PASSWORD_HASH}", &password_hash());
        let text = text.replace("${LOADER_TOKEN_HASH}", &TokenHash([1; 32]).to_string()).replace("${", "{");
        Config::parse(&text, &path).unwrap();
        loaded += 1;
    }
    assert!(loaded >= 3);
}

#[test]
fn an_empty_config_is_an_embedded_lake_with_one_engine() {
    let config = parse("");
    assert_eq!(config.default_catalog, "lake");
    assert_eq!(config.catalogs["lake"].warehouse.as_deref(), Some("file:///etc/tidegate/.tidegate/warehouse"));
    assert_eq!(config.state.url, DatabaseUrl::Sqlite("/etc/tidegate/.tidegate/state.db".into()));
    assert_eq!(config.groups["default"].engines, ["datafusion"]);
}

#[test]
fn mistakes_name_the_file_line_key_and_nearest_spelling() {
    let cases = [
        ("[policy]\n\ntarget_filesize = '1MiB'", "t.toml:3: policy.target_filesize:", "`target_file_size`?"),
        ("[policy]\nschedule = '0 25 * * *'", "t.toml:2: policy.schedule:", "not a cron schedule"),
        ("[policy]\nschedule = '0 0 31 2 *'", "t.toml:2: policy.schedule:", "never comes"),
        ("[policy]\nwindows = ['10pm-6am']", "t.toml:2: policy.windows:", "not a window"),
        ("[policy]\nmax_delete_ratio = 10", "t.toml:2: policy.max_delete_ratio:", "a share"),
        ("[policy]\nhand_off_to = 'datafusion'", "t.toml:2: policy.hand_off_to:", "neither Spark nor Trino"),
        ("[policy.for.lake.s]\nmode = 'off'", "t.toml:1: policy.for.lake.s:", "do not nest"),
        ("[policy.for.lake]\npaused = true", "t.toml:2: policy.for.lake.paused:", "whole lake"),
        ("[polcy]", "t.toml:1: polcy:", "`policy`?"),
        ("[policy]\nmode = 'atuo'", "t.toml:2: policy.mode:", "`auto`?"),
        ("[policy.for.'lake.s']\nreader_grace = 5", "t.toml:2: policy.for.lake.s.reader_grace:", "a unit"),
        ("[policy.for.'lak.s']\nmode = 'off'", "t.toml:1: policy.for.lak.s:", "`lake`?"),
        ("[cache]\nresults = '1 GiBs'", "t.toml:2: cache.results:", "`GiB`?"),
        ("[engines.d]\ntype = 'duckdb'\nmax_file = 2", "t.toml:3: engines.d.max_file:", "`max_files`?"),
        ("[engines.d]\ntype = 'duck'", "t.toml:2: engines.d.type:", "`duckdb`?"),
        ("[engines.d]\ntype = 'duckdb'\nurl = 'x'", "t.toml:3: engines.d.url:", "does not apply"),
        ("[groups.g]\nengines = ['datafuson']", "t.toml:2: groups.g.engines:", "`datafusion`?"),
        ("[groups.g]\nengines = ['datafusion']\nfallback = 'g'", "t.toml:3: groups.g.fallback:", "lead back"),
        ("[[rules]]\ngroup = 'default'\n[[rules]]\ngroup = 'defualt'", "t.toml:4: rules.1.group:", "`default`?"),
        ("[[rules]]\nwhen = { app = 'x' }\ngroup = 'default'", "t.toml:2: rules[0].when.app:", "`application`?"),
        ("[[rules]]\nwhen = { shape = 'lookp' }\nreject = 'no'", "t.toml:2: rules[0].when.shape:", "`lookup`?"),
        ("[[rules]]\nwhen = { health = ['warnin'] }\nreject = 'no'", "t.toml:2: rules[0].when.health", "`warning`?"),
        ("[[rules]]\nwhen = { user = [] }\nreject = 'no'", "t.toml:2: rules[0].when.user:", "empty"),
        ("[[rules]]\nwhen = { role = 'bi' }\nreject = 'no'", "t.toml:2: rules.0.when.role:", "no role named"),
        ("[[rules]]\ngroup = 'default'\nreject = 'no'", "t.toml:1: rules[0]:", "either"),
        ("[groups.g]\nengines = ['datafusion']\ndialect = 'trino'", "t.toml:2: groups.g.engines:", "cannot run"),
        ("[groups.g]\nengines = ['datafusion']\nmax_running = 0", "t.toml:3: groups.g.max_running:", "at least 1"),
        ("[groups.g]\nengines = ['datafusion']\nmax_cost = nan", "t.toml:3: groups.g.max_cost:", "a number"),
        ("[engines.d]\ntype = 'duckdb'\nprice_per_tib = -1", "t.toml:3: engines.d.price_per_tib:", "negative"),
        (
            "[groups.g]\nengines = ['datafusion']\nlisten.flight = '127.0.0.1:5433'",
            "t.toml:3: groups.g.listen.flight:",
            "another listener",
        ),
        (
            "engines.t = { type = 'trino', url = 'http://h' }\ngroups.g = { engines = ['t'], dialect = 'trino' }\n\
             [[rules]]\nwhen = { table = '*' }\ngroup = 'g'",
            "t.toml:4: rules.0.when:",
            "before a statement is parsed",
        ),
        ("[listen]\npostgres = '0.0.0.0:5433'", "t.toml:2: listen.postgres:", "loopback"),
        ("[users.a]\npassword = 'in the clear'", "t.toml:2: users.a.password:", "hash-password"),
        ("[users.a]\ntokens = ['tg_1']", "t.toml:2: users.a.tokens", "new-token"),
        ("[users.a]\nread = ['lake']", "t.toml:1: users.a:", "to log in with"),
        ("[roles.a]\nread = ['laek.sales']", "t.toml:2: roles.a.read:", "`lake`"),
        ("[oidc]\nissuer = 'http://login.example.com'\naudience = 'a'", "t.toml:2: oidc.issuer:", "https"),
        ("[state]\nurl = '${TIDEGATE_UNSET}'", "t.toml:2: state.url:", "`TIDEGATE_UNSET` is not set"),
        ("[catalogs.c]\ntype = 'rest'\nuri = 'host:8181'", "t.toml:3: catalogs.c.uri:", "http://"),
        ("[catalogs.c]\ntype = 'rest'\nuri = 'http://u:p@h'", "t.toml:3: catalogs.c.uri:", "a password"),
        ("[catalogs.c]\ntype = 'rest'\nuri = 'http://h/v1/'", "t.toml:3: catalogs.c.uri:", "leave out"),
        ("[catalogs.c]\ntype = 'sql'\nuri = 'x'\ntoken = 't'", "t.toml:4: catalogs.c.token:", "does not apply"),
        ("[catalogs.c.storage.s3]\nendpiont = 'x'", "t.toml:2: catalogs.c.storage.s3.endpiont:", "`endpoint`?"),
        (
            "[catalogs.c]\ntype = 'rest'\nuri = 'http://h'\ntoken = 't'\nsigv4 = { region = 'r', service = 's' }",
            "t.toml:5: catalogs.c.sigv4:",
            "only one",
        ),
        (
            "[catalogs.c]\ntype = 'rest'\nuri = 'http://h'\nstorage.s3.access_key_id = 'k'",
            "t.toml:4: catalogs.c.storage.s3.access_key_id:",
            "secret_access_key",
        ),
        ("[guards.g]\nmax_cost = -1", "t.toml:2: guards.g.max_cost:", "not negative"),
        ("[guards.g]\nmasks = [{ with = 'hide' }]", "t.toml:2: guards.g.masks:", "`columns` or `property`"),
        ("[guards.g]\nmasks = [{ columns = 'a', with = 'hash' }]", "t.toml:1: guards.g.hash_key:", "16 characters"),
        ("[guards.g]\napprovals = [{ role = 'nobody' }]", "t.toml:2: guards.g.approvals.0.role:", "nobody"),
        ("[guards.small]\n[roles.a]\nguards = ['smal']", "t.toml:3: roles.a.guards:", "`small`"),
        ("[mcp]\nguards = 'none'", "t.toml:2: mcp.guards:", "none"),
        ("[mcp]\npage_size = '10B'", "t.toml:2: mcp.page_size:", "1KiB"),
        ("[webhooks.ops]\nurl = 'hooks.example.com/x'", "t.toml:2: webhooks.ops.url:", "https://"),
        ("[webhooks.ops]\nurl = 'http://h'\nformat = 'slak'", "t.toml:3: webhooks.ops.format:", "`slack`?"),
        ("[console]\nprice_per_tib = -5", "t.toml:2: console.price_per_tib:", "not negative"),
        ("[limits]\nchain_length = 8001", "t.toml:2: limits.chain_length:", "from 1 to 8000"),
        ("[limits]\nmessage_size = '2GiB'", "t.toml:2: limits.message_size:", "1GiB"),
        ("[limits]\nidle_timeout = '0s'", "t.toml:2: limits.idle_timeout:", "longer than zero"),
        ("[state]\nlease_term = '10ms'", "t.toml:2: state.lease_term:", "at least 1s"),
        ("\n[listen", "t.toml:2:", "]"),
    ];
    for (text, place, advice) in cases {
        let message = refusal(text);
        assert!(message.starts_with(place) && message.contains(advice), "{text:?} gave {message:?}");
    }
}

#[test]
fn the_nearest_policy_wins() {
    let config = parse(
        "[policy]\nmode = 'auto'\ntarget_file_size = '1MiB'\n\
         [policy.for.'lake.sales']\nmode = 'off'\n\
         [policy.for.'lake.sales.orders']\ntarget_file_size = '2MiB'",
    );
    let policies = Policies::new(&config.policy, &PolicyDocument::default()).unwrap();
    let policy = |namespace, table| policies.for_table(&TableName::new("lake", namespace, table));
    assert_eq!(policy("sales", "orders").mode, Mode::Off);
    assert_eq!(policy("sales", "orders").target_file_size, Some(ByteSize::mib(2)));
    assert_eq!(policy("sales.eu", "orders").target_file_size, Some(ByteSize::mib(1)));
    assert_eq!(policy("sales_2", "orders").mode, Mode::Auto);
}

#[test]
fn a_file_from_windows_with_relative_paths_and_variables_loads() {
    let config = parse(
        "\u{feff}[catalogs.a]\r\ntype = 'sql'\r\nuri = 'sqlite://c.db'\r\nwarehouse = '../${CARGO_PKG_NAME}/'\r\n",
    );
    assert_eq!(config.catalogs["a"].database, Some(DatabaseUrl::Sqlite("/etc/tidegate/c.db".into())));
    assert_eq!(config.catalogs["a"].warehouse.as_deref(), Some("file:///etc/tidegate-config"));
}

#[test]
fn values_are_read_as_people_write_them() {
    let config = parse(
        "cache = { results = '256 MB', plans = '256mib' }\nstate.query_max_age = '7 Days'\nmaintenance.spill_dir = '~/s/'",
    );
    assert_eq!([config.cache.results.0, config.cache.plans.0], [256_000_000, 256 << 20]);
    assert_eq!(config.state.query_max_age.as_secs(), 7 * 86_400);
    assert_eq!(config.maintenance.spill_dir, std::env::home_dir().unwrap().join("s"));
}

#[test]
fn no_damage_to_an_example_panics() {
    let pieces =
        ["${", "'", "\"", "[", "]]", "=", "\n", ".", "é", "-1", "1e999", "nan", "0", "{}", "[]", "*", "99999999999y"];
    let mut seed = 1u64;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % limit
    };
    for example in [
        include_str!("../examples/routing.toml"),
        include_str!("../examples/maintenance.toml"),
        include_str!("../examples/guards.toml"),
    ] {
        let outcomes = (0..500).map(|_| {
            let mut text = example.replace("${", "{");
            let start = text.floor_char_boundary(below(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + below(6)), pieces[below(pieces.len())]);
            Config::parse(&text, Path::new("t.toml")).err()
        });
        let refusals: Vec<_> = outcomes.flatten().collect();
        assert!(refusals.len() > 50 && refusals.iter().all(|error| error.message.starts_with("t.toml:")));
    }
}

#[test]
fn passwords_are_never_printed() {
    let config = parse("[catalogs.a]\ntype = 'sql'\nuri = 'postgresql+psycopg2://u:hunter2@db/x'\nwarehouse = 'w'");
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_eq!(config.catalogs["a"].database.as_ref().unwrap().to_string(), "postgres://db:5432/x");
}

#[test]
fn patterns_match_whole_names() {
    let matches = |pattern: &str, text| Pattern(pattern.into()).matches(text);
    assert!(matches("superset*", "Superset 4") && matches("*", "") && matches("a*b*c", "abxbc"));
    assert!(!matches("super", "superset") && !matches("ab*ba", "aba") && !matches("*x", "xy"));
}

#[test]
fn schedules_and_windows_follow_the_time_zone() {
    let config = parse("[policy]\nschedule = '30 2 * * sun'\nwindows = '22:00-06:00'\ntime_zone = 'Asia/Tokyo'");
    let policy =
        Policies::new(&config.policy, &Default::default()).unwrap().for_table(&TableName::new("lake", "s", "t"));
    let at = |time: &str| format!("2026-01-{time}:00Z").parse().unwrap();
    assert_eq!(policy.next_run(at("01T00:00")), Some(at("03T17:30")));
    let open = ["01T12:59", "01T13:00", "01T20:59", "01T21:00"].map(|time| policy.is_in_window(at(time)));
    assert_eq!(open, [false, true, true, false]);
}

#[test]
fn properties_are_inherited_one_by_one_and_budgets_stack() {
    let config = parse(
        "[policy]\ndaily_budget = '9GB'\nexclude = 'tmp_*'\ntable_properties = { a.b = 1, 'c.d' = 'x' }\n\
         [policy.for.'lake.s']\ndaily_budget = '1GB'\ntable_properties = { 'a.b' = true }",
    );
    let (policies, name) =
        (Policies::new(&config.policy, &Default::default()).unwrap(), TableName::new("lake", "s", "t"));
    let expected = [("a.b".to_owned(), "true".to_owned()), ("c.d".to_owned(), "x".to_owned())];
    assert_eq!(policies.for_table(&name).table_properties, expected.into());
    assert_eq!(
        policies.budgets(&name),
        [("*".into(), ByteSize(9_000_000_000)), ("lake.s".into(), ByteSize(1_000_000_000))]
    );
    assert_eq!(policies.for_table(&TableName::new("lake", "s", "tmp_1")).mode, Mode::Off);
}
