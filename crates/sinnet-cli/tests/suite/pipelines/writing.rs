//! The formats and the files that `predict` writes.

use sinnet_text::Vocab;
use sinnet_text::formats::docbin;

use super::with_rules;

const TEXTS: &str = "We left Oslo. <b>Go</b>!\n\nSão Paulo\n";

#[test]
fn the_extension_chooses_the_format_and_a_second_run_replaces_the_file() {
    let workspace = with_rules();
    workspace.write("in.txt", TEXTS);
    let formats = [("jsonl", "jsonl"), ("conllu", "conllu"), ("docbin", "spacy"), ("html", "html")];
    for (format, extension) in formats {
        let printed = workspace.run(&format!("predict rules in.txt --format {format}"), b"").stdout;
        let name = format!("out.{extension}");
        // A DocBin is never replaced.
        let runs = if format == "docbin" { 1 } else { 2 };
        for _ in 0..runs {
            assert_eq!(workspace.ok(&format!("predict rules in.txt --output {name}")), "");
            assert!(workspace.read(&name) == printed, "{format}");
        }
    }
    let rows = workspace.text("out.conllu");
    assert!(rows.contains("\n3\tOslo\t") && rows.contains("# newdoc id = 3\n"), "{rows}");

    let page = workspace.text("out.html");
    assert_eq!(page.matches("<section>").count(), 3);
    assert_eq!(page.matches("<mark").count(), 2);
    assert!(page.contains("&lt;b&gt;Go") && page.ends_with("</main>\n"));

    let docs = docbin::read(&workspace.path("out.spacy"), &Vocab::blank("en").unwrap()).unwrap();
    assert!(docs.iter().map(|doc| doc.text()).eq(TEXTS.lines()));
    assert_eq!(docs[2].ents()[0].text(), "São Paulo");
}

#[test]
fn gold_data_in_the_outputs_format_is_not_replaced() {
    let workspace = with_rules();
    workspace.write("in.txt", TEXTS);
    workspace.write(
        "gold.conllu",
        "# newdoc id = a\n# sent_id = a-1\n1\tHi\t_\t_\t_\t_\t0\troot\t_\t_\n\n",
    );
    workspace.write("gold.jsonl", "{\"text\":\"Hi\",\"tokens\":[],\"answer\":\"accept\"}\n");
    workspace.ok("predict rules in.txt -o gold.spacy");
    for name in ["gold.conllu", "gold.jsonl", "gold.spacy"] {
        let before = workspace.read(name);
        workspace.refuses(&format!("predict rules in.txt -o {name}"), "this file exists");
        assert!(workspace.read(name) == before, "{name}");
    }
}

#[test]
fn no_file_of_the_user_is_lost() {
    let workspace = with_rules();
    workspace.write("in.txt", TEXTS);
    let own = "{\"text\": \"mine\", \"tokens\": [\"mine\"]}\n";
    for name in ["own.jsonl", "own.conllu", "own.spacy", "own.html"] {
        workspace.write(name, own);
        workspace.refuses(&format!("predict rules in.txt -o {name}"), "this file exists");
        assert_eq!(workspace.text(name), own);
    }

    workspace.ok("predict rules in.txt -o out.jsonl");
    let before = workspace.text("out.jsonl");
    workspace.refuses("predict rules out.jsonl -o ./out.jsonl", "is also an input");
    workspace.write("bad.jsonl", "{\"text\": \"Oslo\"}\n{\n");
    workspace.refuses("predict rules bad.jsonl -o out.jsonl", "error: bad.jsonl:2");
    assert_eq!(workspace.text("out.jsonl"), before);

    workspace.refuses("predict rules in.txt -o absent/out.jsonl", "absent/out.jsonl: ");
    workspace.refuses("predict rules in.txt -o out.csv", "names no format");
    workspace.refuses("predict rules in.txt -o out.jsonl.gz --format jsonl", "does not compress");
}
