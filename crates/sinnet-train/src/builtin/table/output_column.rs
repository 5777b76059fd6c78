//! The column that a task on a table predicts: labels or numbers.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sinnet::Result;
use sinnet::config::{Arguments, Signature};

use super::ScaledColumn;
use crate::builtin::columns::LabelColumn;

pub(in crate::builtin) trait OutputColumn:
    Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// The key of `[task]` that names the column.
    const KEY: &str;

    /// Adds its keys of `[task]` to `base`.
    fn signature(base: Signature) -> Signature;

    fn new(name: String, settings: &Arguments<'_>) -> Result<Self>;

    fn name(&self) -> &str;

    fn labels(&self) -> Option<&LabelColumn> {
        None
    }

    fn labels_mut(&mut self) -> Option<&mut LabelColumn> {
        None
    }

    /// How the column is scaled, if it holds numbers.
    fn target(&self) -> Option<&ScaledColumn> {
        None
    }

    fn target_mut(&mut self) -> Option<&mut ScaledColumn> {
        None
    }
}

impl OutputColumn for LabelColumn {
    const KEY: &str = Self::KEY;

    fn signature(base: Signature) -> Signature {
        Self::signature(base)
    }

    fn new(name: String, settings: &Arguments<'_>) -> Result<Self> {
        Self::new(name, settings)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn labels(&self) -> Option<&LabelColumn> {
        Some(self)
    }

    fn labels_mut(&mut self) -> Option<&mut LabelColumn> {
        Some(self)
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::builtin) struct TargetColumn {
    target: ScaledColumn,
}

impl OutputColumn for TargetColumn {
    const KEY: &str = "target_column";

    fn signature(base: Signature) -> Signature {
        base.optional(Self::KEY, "target")
    }

    fn new(name: String, _: &Arguments<'_>) -> Result<Self> {
        Ok(Self { target: ScaledColumn::new(&name) })
    }

    fn name(&self) -> &str {
        &self.target.name
    }

    fn target(&self) -> Option<&ScaledColumn> {
        Some(&self.target)
    }

    fn target_mut(&mut self) -> Option<&mut ScaledColumn> {
        Some(&mut self.target)
    }
}
