//! `sinnet evaluate --svg`: the drawing of a model's confusions.

use serde_json::json;

use crate::Workspace;

/// Trains `model` to give the text `wN` the label at position N.
fn workspace_with_model(labels: &[impl AsRef<str>]) -> Workspace {
    let workspace = Workspace::new();
    let right: Vec<_> = (0..labels.len()).map(|class| (class, class, 5)).collect();
    write_texts(&workspace, "right.jsonl", labels, &right);
    workspace.ok("train text_classifier.cfg --output model --paths.train right.jsonl \
         --training.dev_fraction 0 --training.max_epochs 10");
    workspace
}

/// Each triple has the class in the file, the class that the model will predict, and a count.
fn write_texts(
    workspace: &Workspace,
    name: &str,
    labels: &[impl AsRef<str>],
    triples: &[(usize, usize, usize)],
) {
    let mut lines = String::new();
    for &(actual, predicted, count) in triples {
        let row = json!({"text": format!("w{predicted}"), "label": labels[actual].as_ref()});
        lines += &format!("{row}\n").repeat(count);
    }
    workspace.write(name, lines);
}

/// A `text` element: what stands in its opening tag, and its content.
struct Text<'a> {
    attributes: &'a str,
    content: &'a str,
}

impl Text<'_> {
    fn number(&self, attribute: &str) -> usize {
        let (_, rest) = self.attributes.split_once(&format!(" {attribute}=\"")).unwrap();
        rest.split('"').next().unwrap().parse().unwrap()
    }
}

fn texts(svg: &str) -> Vec<Text<'_>> {
    let mut texts = Vec::new();
    for piece in svg.split("<text").skip(1) {
        let (element, _) = piece.split_once("</text>").unwrap();
        let (attributes, content) = element.split_once('>').unwrap();
        texts.push(Text { attributes, content });
    }
    texts
}

fn contents(svg: &str) -> Vec<&str> {
    texts(svg).iter().map(|text| text.content).collect()
}

/// The numbers in a matrix, by their places. Every row and every column must have one.
fn matrix(svg: &str) -> Vec<Vec<usize>> {
    let mut cells = texts(svg);
    cells.retain(|text| text.attributes.contains("middle"));
    let places = |axis: &str| {
        let mut places: Vec<usize> = cells.iter().map(|cell| cell.number(axis)).collect();
        places.sort_unstable();
        places.dedup();
        places
    };
    let columns = places("x");
    let rows = places("y");
    let mut counts = vec![vec![0; columns.len()]; rows.len()];
    for cell in &cells {
        let row = rows.binary_search(&cell.number("y")).unwrap();
        let column = columns.binary_search(&cell.number("x")).unwrap();
        counts[row][column] = cell.content.parse().unwrap();
    }
    counts
}

#[test]
fn few_labels_give_a_matrix_with_a_row_for_each_true_label() {
    let workspace = workspace_with_model(&["1", "2", "10", "11"]);
    // The model's label 11 does not occur, and it does not know the file's 3.
    let labels = ["1", "2", "10", "11", "3"];
    let triples = [(0, 0, 7), (0, 2, 4), (1, 1, 6), (2, 0, 1), (2, 2, 9), (4, 1, 5)];
    write_texts(&workspace, "test.jsonl", &labels, &triples);

    let printed = workspace.ok("evaluate model test.jsonl --svg drawing.svg");
    assert_eq!(printed, workspace.ok("evaluate model test.jsonl"));
    let svg = workspace.text("drawing.svg");
    let headings = ["10 of 32 are wrong", "was taken for", "label", "1", "2", "3", "10"];
    assert_eq!(contents(&svg)[..7], headings);
    // Nothing is taken for 3, so its column has no number.
    assert_eq!(matrix(&svg), [[7, 0, 4], [0, 6, 0], [0, 5, 0], [1, 0, 9]]);
}

#[test]
fn many_labels_give_bars_for_the_commonest_confusions() {
    let labels: Vec<String> = (0..40).map(|class| format!("label{class}")).collect();
    let workspace = workspace_with_model(&labels);
    let mut triples: Vec<_> = (0..30).map(|class| (class, class + 1, class + 1)).collect();
    triples.push((29, 29, 2));
    write_texts(&workspace, "test.jsonl", &labels, &triples);

    workspace.ok("evaluate model test.jsonl --svg drawing.svg");
    let svg = workspace.text("drawing.svg");
    let contents = contents(&svg);
    assert_eq!(
        contents[0],
        "465 of 467 are wrong. The 25 commonest confusions make up 450 of them"
    );
    let rows: Vec<&[&str]> = contents[4..].chunks(3).collect();
    assert_eq!(rows.len(), 25);
    assert_eq!(rows[0], ["label29", "label30", "30 of 32"]);
    assert_eq!(rows[24], ["label5", "label6", "6 of 6"]);

    workspace.ok("evaluate model right.jsonl --svg drawing.svg");
    assert_eq!(self::contents(&workspace.text("drawing.svg")), ["0 of 200 are wrong"]);
}

#[test]
fn labels_stay_text_and_long_ones_keep_their_ends() {
    let long = format!("start{}end", "長".repeat(100));
    let workspace = workspace_with_model(&["</text><script>&\u{1b}\u{ffff}", &long, "डिलीवरी"]);
    workspace.ok("evaluate model right.jsonl --svg drawing.svg");
    let svg = workspace.text("drawing.svg");
    assert!(!svg.contains("<script") && !svg.contains(['\u{1b}', '\u{ffff}']));
    assert!(svg.contains(&format!("<title>{long}</title>")));

    let shortened = format!("start{}…{}end", "長".repeat(9), "長".repeat(10));
    let markup = "&lt;/text&gt;&lt;script&gt;&amp;\\u{1b}\u{fffd}";
    assert_eq!(contents(&svg)[3..6], [markup, &shortened, "डिलीवरी"]);
}

#[test]
fn a_drawing_replaces_only_one_that_evaluate_made() {
    let workspace = Workspace::with_models();
    workspace.ok("inspect tagger --svg layers.svg");
    for name in ["tagger/model.bin", "regressor/curves.svg", "layers.svg", "dev.conllu"] {
        let before = workspace.read(name);
        let arguments = format!("evaluate tagger dev.conllu --svg {name}");
        workspace.refuses(&arguments, "is no drawing of confusions");
        assert_eq!(workspace.read(name), before);
    }

    workspace.ok("evaluate tagger dev.conllu --svg drawing.svg");
    let first = workspace.read("drawing.svg");
    workspace.refuses("inspect tagger --svg drawing.svg", "is no drawing of a model");
    workspace.refuses("evaluate tagger missing.conllu --svg drawing.svg", "missing.conllu");
    assert_eq!(workspace.read("drawing.svg"), first);
    workspace.ok("evaluate text texts.csv --svg drawing.svg --json");
    assert_ne!(workspace.read("drawing.svg"), first);
    workspace.refuses("evaluate text texts.csv --svg missing/drawing.svg", "missing/drawing.svg");
}

#[test]
fn a_task_without_confusions_is_refused() {
    let workspace = Workspace::with_models();
    workspace.write("several.csv", format!("text,label\n{}", "a,x\nb,y\na b,x|y\n".repeat(10)));
    workspace.ok(
        "train text_classifier.cfg --output several --paths.train several.csv --task.label_separator |",
    );
    for arguments in ["regressor table.csv", "several several.csv"] {
        let arguments = format!("evaluate {arguments} --svg drawing.svg");
        workspace.refuses(&arguments, "--svg: this model has no confusions to draw");
        assert!(!workspace.path("drawing.svg").exists());
    }
}
