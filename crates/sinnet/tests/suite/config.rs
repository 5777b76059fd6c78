//! Reading, changing, writing and resolving configs.

use sinnet::config::{Argument, Config, Json, Registry, Signature};
use sinnet::{AnyModel, RandomStream, Result};

use crate::assert_fails;

fn model(text: &str) -> Result<AnyModel> {
    Registry::new().resolve(&Config::from_bytes(text.as_bytes(), "my.cfg")?, "model")
}

#[test]
fn overrides_reach_variables_without_stray_quotes() -> Result<()> {
    let mut config = Config::parse("[vars]\na = \"x\"\nb = \"hello ${vars.a}\"\nc = [${vars.a}]")?;
    config.set("vars.a", "world")?;
    assert_eq!(config.get("vars.b")?, "hello world");
    assert_eq!(config.get("vars.c")?, Json::from(vec!["world"]));
    assert_fails(config.set("var.a", 1), "unknown section \"var\"; did you mean \"vars\"?");
    assert_fails(config.set("vars", 1), "section.key");
    assert_fails(config.set("vars.a.b", 1), "not a section");
    Ok(())
}

#[test]
fn an_overridden_positional_section_keeps_its_place() -> Result<()> {
    let mut config = Config::parse("[a]\n[a.*.first]\nold = 1\n[a.*.second]")?;
    config.set("a.*.first", serde_json::json!({"new": 2}))?;
    assert_eq!(
        Config::parse(&config.to_string())?.get("a.*")?.to_string(),
        r#"{"first":{"new":2},"second":{}}"#
    );
    assert_fails(config.set("a.*.first", 3), "in place of a positional section");
    Ok(())
}

#[test]
fn any_text_survives_writing_and_reading() -> Result<()> {
    let mut config = Config::parse("[a]\npattern = \"^test$$\"")?;
    assert_eq!(Config::parse(&config.to_string())?.get("a.pattern")?, "^test$");
    for text in ["${a.pattern}", "$", "line\n[b]\nc = 1", " \"\\", "None", "# 1"] {
        config.set("a.text", text)?;
        assert_eq!(Config::parse(&config.to_string())?.get("a.text")?, text);
    }
    Ok(())
}

#[test]
fn a_byte_order_mark_and_any_line_ending_read_alike() -> Result<()> {
    let text = include_str!("syntax.cfg");
    for variant in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\r")]
    {
        assert_eq!(Config::parse(&variant)?.get("")?, Config::parse(text)?.get("")?);
    }
    Ok(())
}

#[test]
fn errors_name_the_line_and_suggest_a_name() {
    let relu = "[model]\n@layers = \"Relu.v1\"\n";
    let cases = [
        (
            "[model]\n@layers = \"Rleu.v1\"".into(),
            "my.cfg:2: model.@layers: unknown function \"Rleu.v1\"; did you mean \"Relu.v1\"?",
        ),
        ("[model]\n@layers = \"maxout\"".into(), "did you mean \"Maxout.v1\"?"),
        (
            "[model]\n@layer = \"Relu.v1\"".into(),
            "unknown registry \"layer\"; did you mean \"layers\"?",
        ),
        ("[modle]\n".into(), "my.cfg: section \"model\" is missing; is \"modle\" misspelt?"),
        (
            "[model]\nnO = 3".into(),
            "my.cfg:1: model: expected a layer, got a section with no `@` function",
        ),
        (
            "[model]\n@layers = \"clone.v1\"\nn = 2".into(),
            "my.cfg:1: model: the required key \"orig\" is missing",
        ),
        (
            "[model]\n@layers = \"chain.v1\"".into(),
            "my.cfg:1: model: expected two or more `*` layers, got 0",
        ),
        (
            format!("{relu}dropuot = 0.1"),
            "my.cfg:3: model.dropuot: unknown key \"dropuot\"; did you mean \"dropout\"?",
        ),
        (
            format!("{relu}nO = \"8\""),
            "my.cfg:3: model.nO: expected a whole number of 1 or more, got the text \"8\"",
        ),
        (
            format!("{relu}nO = ${{v.n}}\n[v]\nn = -1"),
            "my.cfg:5: v.n: expected a whole number of 1 or more, got -1",
        ),
        (
            format!("{relu}dropout = 1.5"),
            "my.cfg:3: model.dropout: expected a rate from 0 to 1, got 1.5",
        ),
        (
            format!("{relu}nO = ${{v.widht}}\n[v]\nwidth = 1"),
            "my.cfg:3: model.nO: unknown [v] key \"widht\"; did you mean \"width\"?",
        ),
        (
            format!("{relu}nO = ${{model.nI}}\nnI = ${{model.nO}}"),
            "my.cfg:4: model.nI: the variable ${model.nO} depends on itself",
        ),
        (format!("{relu}init_W = ${{model}}"), "depends on itself"),
        (format!("{relu}nO = $3"), "my.cfg:3: model.nO: expected `${section.key}`"),
        (format!("{relu}nO = \"a ${{v}}\"\n[v]"), "section [v] cannot go inside text"),
        (format!("{relu}nO = 1\nnO = 2"), "my.cfg:4: \"nO\" is set twice"),
        (format!("{relu}[model]"), "my.cfg:3: section [model] was already opened on line 1"),
        (format!("{relu}nO = 1\n[model.nO]"), "my.cfg:4: \"nO\" is both a key and a section"),
        (
            format!("{relu}[modl.init_W]"),
            "my.cfg:3: unknown parent section \"modl\"; did you mean \"model\"?",
        ),
        (format!("{relu}just words"), "my.cfg:3: expected `key = value`"),
        (format!("{relu}[open"), "my.cfg:3: expected a header"),
        (format!("{relu}@optimizers = \"Adam.v1\""), "one function"),
        (
            format!("{relu}[model.init_W]\n@optimizers = \"Adam.v1\""),
            "expected an initializer, got the result of Adam.v1",
        ),
        ("a = 1".into(), "my.cfg:1: key \"a\" comes before any `[section]`"),
    ];
    for (text, expected) in cases {
        assert_fails(model(&text), expected);
    }
}

#[test]
fn a_wrong_encoding_is_reported_with_its_line() {
    let encodings: [(&[u8], &str); 5] = [
        (
            b"[a]\nb = \xc3\xa9\nc = \xe9",
            "my.cfg:3: the line is not valid UTF-8: save the file as UTF-8",
        ),
        (b"[a]\nb = \xe9\nc = \xc3\xa9", "my.cfg:2: the line is not valid UTF-8"),
        (b"[a]\nb = \xef\xf0\xe8\xe2\xe5\xf2", "my.cfg:2: the line is not valid UTF-8"),
        (b"\xff\xfe\n\0\0\xd8a\0", "my.cfg:2: the line is not valid UTF-16LE"),
        (b"\xff\xfe#\0\n\0a", "my.cfg:2: the line is not valid UTF-16LE"),
    ];
    for (bytes, expected) in encodings {
        assert_fails(Config::from_bytes(bytes, "my.cfg"), expected);
    }
}

#[test]
fn limits_refuse_depth_and_growth() {
    let too_deep = "nest deeper than the limit of 64";
    assert_fails(model(&format!("[{}]", ["a"; 100].join("."))), too_deep);
    assert_fails(model(&format!("[model]\na = {}", "[".repeat(100_000))), too_deep);
    assert_fails(model(&chained_keys(10_000, "NEXT")), too_deep);

    assert_fails(model(&chained_keys(50, "[NEXT, NEXT]")), "expand past the limit");
    assert_fails(model(&"#".repeat(2 << 20)), "at most 1048576 bytes");
}

/// A config of `count` keys that each have `value`, where `NEXT` is a variable for the next key.
fn chained_keys(count: usize, value: &str) -> String {
    let mut text = String::from("[model]\n");
    for number in 0..count {
        let next = format!("${{k{}}}", number + 1);
        text.push_str(&format!("k{number} = {}\n", value.replace("NEXT", &next)));
    }
    text + &format!("k{count} = \"x\"")
}

#[test]
fn a_config_cannot_build_too_many_layers() {
    let noop = r#"{"@layers": "noop.v1"}"#;
    let big = format!("[big]\n@layers = \"clone.v1\"\nn = 60000\norig = {noop}");
    let many_copies = format!("{big}\n[model]\na = [{}]", ["${big}"; 50].join(","));
    assert_fails(model(&many_copies), "the config passes the limit of 100000 layers");

    let mut nested_clones = String::new();
    for depth in 0..6 {
        let path = format!("model{}", ".orig".repeat(depth));
        nested_clones.push_str(&format!("[{path}]\n@layers = \"clone.v1\"\nn = 100\n"));
    }
    nested_clones.push_str(&format!("orig = {noop}"));
    assert_fails(model(&nested_clones), "pass the limit of 100000 layers");
}

#[test]
fn programs_register_functions_of_their_own_kinds() -> Result<()> {
    let mut registry = Registry::new();
    let signature = Signature::new().positional().optional("factor", 2);
    registry.register("sizes", "sum.v1", signature, |args| {
        Ok(args.get::<Vec<usize>>("*")?.iter().sum::<usize>() * args.get::<usize>("factor")?)
    });
    let config = Config::parse("[n]\nfirst = 3\n[size]\n@sizes = \"sum.v1\"\n* = [${n.first}, 4]")?;
    let size: Argument = registry.resolve(&config, "size")?;
    assert_eq!(size.object::<usize>("a size")?, 14);
    assert!(registry.fill(&config)?.to_string().ends_with("* = [${n.first}, 4]\nfactor = 2\n"));
    Ok(())
}

#[test]
fn a_mangled_config_is_refused_or_survives_writing() {
    let text = include_str!("syntax.cfg").as_bytes();
    let mut random = RandomStream::new(0);
    let mut survivors = 0;
    for _ in 0..3000 {
        let mut mangled = text.to_vec();
        for _ in 0..=random.below(3) {
            let at = random.below(mangled.len());
            let alphabet = b"[]{}$.:=\"\\\n *@#";
            mangled[at] = alphabet[random.below(alphabet.len())];
        }
        let Ok(config) = Config::from_bytes(&mangled, "my.cfg") else { continue };
        let Ok(values) = config.get("") else { continue };
        let again = Config::parse(&config.to_string()).and_then(|config| config.get(""));
        assert_eq!(again.ok(), Some(values), "{}", String::from_utf8_lossy(&mangled));
        survivors += 1;
    }
    assert!(survivors > 300, "{survivors}");
}

#[test]
fn infinity_and_nan_are_numbers_and_are_written_back_as_they_were() -> Result<()> {
    let text = "[limits]\ntop = Infinity\nall = [-Infinity, NaN, ${top}]\nword = \"NaN\"\n\n\
                [it]\n@layers = \"ClippedLinear.v1\"\nmax_val = ${limits.top}\n";
    let mut config = Config::parse(text)?;
    config.set("it.min_val", sinnet::config::parse_value("-Infinity").unwrap())?;
    assert_eq!(config.to_string(), format!("{text}min_val = -Infinity\n"));

    let registry = Registry::new();
    let layer: AnyModel = registry.resolve(&config, "it")?;
    assert_eq!(layer.get_attr::<f64>("min_val")?, f64::NEG_INFINITY);
    assert_eq!(layer.get_attr::<f64>("max_val")?, f64::INFINITY);
    let all: Vec<f64> = registry.resolve(&config, "limits.all")?;
    assert_eq!(format!("{all:?}"), "[-inf, NaN, inf]");
    assert_eq!(registry.resolve::<String>(&config, "limits.word")?, "NaN");
    Ok(())
}
