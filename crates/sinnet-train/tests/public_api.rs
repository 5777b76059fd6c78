//! The built-in tasks use nothing private: here their source is compiled as part of another crate,
//! where `crate::` offers only what `sinnet_train` exports.

#[path = "../src/builtin/mod.rs"]
mod builtin;

use sinnet::Ops;
use sinnet::config::Registry;
use sinnet_train::*;

#[test]
fn the_built_in_tasks_work_as_a_users_own() -> sinnet::Result<()> {
    let mut registry = Registry::new();
    for task in builtin::task_types() {
        task.register(&mut registry);
    }
    let folder = "../../tests/fixtures/format-1/table";
    let model = TrainedModel::open(folder, &registry, &Ops::cpu())?;
    let mut output = Vec::new();
    model.predict("x,y\n6,4\n4,6\n".as_bytes(), "rows", None, &mut output)?;
    assert_eq!(output, b"x,y,label\n6,4,wide\n4,6,tall\n");
    Ok(())
}
