//! Reading `safetensors` files. Values go from the file straight into their tensor.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use sinnet::{Error, Result, Tensor};

use super::{FILE_NAME, Slot};
use crate::settings::Object;
use crate::source::{OpenFile, check_is_inside};
use crate::{Files, Source};

const INDEX_NAME: &str = "model.safetensors.index.json";

/// The largest list of tensors, in a file's header or in an index. BERT's takes 25 KB.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// How many 16-bit values are read at a time.
const CHUNK_LEN: usize = 32 * 1024;

/// The tensors of one file, or of the shards that an index lists.
pub(crate) struct Checkpoint<'a> {
    /// The file or the index.
    name: String,
    shards: Vec<Shard<'a>>,
    tensors: HashMap<String, Stored>,
}

struct Shard<'a> {
    name: String,
    file: OpenFile<'a>,
    data_start: u64,
}

struct Stored {
    shard: usize,
    info: TensorInfo,
}

impl<'a> Checkpoint<'a> {
    /// The files that [`open`](Self::open) looks for, as far as those in hand tell.
    pub(crate) fn file_names(in_hand: &Files, folder: &str) -> Result<Vec<String>> {
        let whole = format!("{folder}{FILE_NAME}");
        let index = format!("{folder}{INDEX_NAME}");
        match in_hand.get(&index) {
            Some(content) if !in_hand.contains_key(&whole) => shard_names(folder, &index, content),
            _ => Ok(vec![whole, index]),
        }
    }

    /// Reads the lists of tensors in `folder`, which is empty or ends with a slash.
    pub(crate) fn open(source: &'a Source, folder: &str) -> Result<Self> {
        let name = format!("{folder}{FILE_NAME}");
        let mut checkpoint = Self { name, shards: Vec::new(), tensors: HashMap::new() };
        if source.has(&checkpoint.name)? {
            checkpoint.add_shard(source, checkpoint.name.clone())?;
            return Ok(checkpoint);
        }
        let index = format!("{folder}{INDEX_NAME}");
        let Some(file) = source.file(&index)? else { return Err(no_weights(source, folder)?) };
        let content = file.read_all(MAX_HEADER_BYTES).map_err(|error| error.at(&index))?;
        for shard in shard_names(folder, &index, &content)? {
            checkpoint.add_shard(source, shard)?;
        }
        checkpoint.name = index;
        Ok(checkpoint)
    }

    fn add_shard(&mut self, source: &'a Source, name: String) -> Result<()> {
        let Some(file) = source.file(&name)? else {
            return Err(Error::invalid(format!("{name} is missing")));
        };
        let (header, data_start) = read_header(&file).map_err(|error| error.at(&name))?;
        for (tensor, info) in header.tensors() {
            let stored = Stored { shard: self.shards.len(), info: info.clone() };
            if self.tensors.insert(modern_name(&tensor), stored).is_some() {
                return Err(
                    Error::invalid(format!("the weight {tensor:?} is there twice")).at(name)
                );
            }
        }
        self.shards.push(Shard { name, file, data_start });
        Ok(())
    }

    /// Whether the first of the slot's tensors is there.
    pub(crate) fn has(&self, slot: &Slot) -> bool {
        self.tensors.contains_key(&slot.names[0])
    }

    /// Whether any tensor's name starts with `prefix`.
    pub(crate) fn has_any_under(&self, prefix: &str) -> bool {
        self.tensors.keys().any(|name| name.starts_with(prefix))
    }

    /// Gives each param its values. No memory is taken until all are known to fit.
    pub(crate) fn fill(&self, slots: &[Slot]) -> Result<()> {
        let found: Vec<_> = slots.iter().map(|slot| self.find(slot)).collect::<Result<_>>()?;
        for (slot, (shape, parts)) in slots.iter().zip(found) {
            let mut values = vec![0.0; shape.iter().product()];
            let part_len = values.len() / parts.len();
            for (stored, part) in parts.into_iter().zip(values.chunks_mut(part_len)) {
                let shard = &self.shards[stored.shard];
                shard.read(&stored.info, part).map_err(|error| error.at(&shard.name))?;
            }
            slot.layer.set_param(slot.param, Tensor::new(shape, values)?)?;
        }
        Ok(())
    }

    /// The shape of a param, and the tensors that make it up.
    fn find(&self, slot: &Slot) -> Result<(Vec<usize>, Vec<&Stored>)> {
        let shape =
            slot.layer.param_shape(slot.param).ok_or_else(|| Error::unset("param", slot.param))?;
        let mut part_shape = shape.clone();
        part_shape[0] /= slot.names.len();
        let mut parts = Vec::new();
        for name in &slot.names {
            let Some(stored) = self.tensors.get(name) else {
                return Err(
                    Error::invalid(format!("the weight {name:?} is missing")).at(&self.name)
                );
            };
            let locate = |error: Error| error.at(name).at(&self.shards[stored.shard].name);
            let TensorInfo { dtype, shape: stored_shape, .. } = &stored.info;
            if *stored_shape != part_shape {
                let expected = format!("the shape {part_shape:?}, as config.json implies");
                return Err(locate(Error::mismatch(expected, format!("{stored_shape:?}"))));
            }
            if !matches!(dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
                return Err(locate(Error::mismatch(
                    "the type F32, F16 or BF16",
                    format!("{dtype:?}"),
                )));
            }
            parts.push(stored);
        }
        Ok((shape, parts))
    }
}

impl Shard<'_> {
    fn read(&self, info: &TensorInfo, values: &mut [f32]) -> Result<()> {
        let mut file = self.file.reader_at(self.data_start + info.data_offsets.0 as u64)?;
        if info.dtype == Dtype::F32 {
            file.read_exact(bytemuck::cast_slice_mut(values))?;
            if cfg!(target_endian = "big") {
                for value in values {
                    *value = f32::from_le_bytes(value.to_ne_bytes());
                }
            }
            return Ok(());
        }
        let mut buffer = vec![0u16; CHUNK_LEN];
        for chunk in values.chunks_mut(CHUNK_LEN) {
            let bits = &mut buffer[..chunk.len()];
            file.read_exact(bytemuck::cast_slice_mut(bits))?;
            for value in bits.iter_mut() {
                *value = u16::from_le(*value);
            }
            if info.dtype == Dtype::F16 {
                bits.reinterpret_cast::<f16>().convert_to_f32_slice(chunk);
            } else {
                bits.reinterpret_cast::<bf16>().convert_to_f32_slice(chunk);
            }
        }
        Ok(())
    }
}

/// The files that the index with this name and content lists.
fn shard_names(folder: &str, index: &str, content: &[u8]) -> Result<Vec<String>> {
    let shard_of_tensor: BTreeMap<String, String> =
        Object::new(index, content)?.get("weight_map")?.unwrap_or_default();
    let mut names = Vec::new();
    for shard in BTreeSet::from_iter(shard_of_tensor.values()) {
        let name = format!("{folder}{shard}");
        check_is_inside(&name).map_err(|error| error.at(&name))?;
        names.push(name);
    }
    Ok(names)
}

/// The list of a file's tensors, and where their values start. All of them lie within the file.
fn read_header(file: &OpenFile<'_>) -> Result<(Metadata, u64)> {
    let file_size = file.size()?;
    let mut file = file.reader_at(0)?;
    let mut start = [0; 8];
    if file_size >= 8 {
        file.read_exact(&mut start)?;
    }
    if start == *b"version " {
        let problem = "this is a pointer of Git LFS and not the weights: run `git lfs pull`";
        return Err(Error::invalid(problem));
    }
    let header_size = u64::from_le_bytes(start);
    if header_size == 0 || header_size > MAX_HEADER_BYTES.min(file_size.saturating_sub(8)) {
        return Err(Error::invalid("this is not a safetensors file, or it is cut short"));
    }
    let mut bytes = vec![0; header_size as usize];
    file.read_exact(&mut bytes)?;
    let header: Metadata = serde_json::from_slice(&bytes)
        .map_err(|error| Error::invalid(format!("its list of tensors is damaged: {error}")))?;
    let data_start = 8 + header_size;
    let data_size = file_size - data_start;
    if header.data_len() as u64 != data_size {
        let expected = format!("{} bytes of values", header.data_len());
        return Err(Error::mismatch(
            expected,
            format!("{data_size}: the file is damaged or cut short"),
        ));
    }
    Ok((header, data_start))
}

/// Files that were converted from TensorFlow have other names for a layer norm's params.
fn modern_name(name: &str) -> String {
    name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}

/// The error for a folder without `safetensors`.
fn no_weights(source: &Source, folder: &str) -> Result<Error> {
    for pickled in ["pytorch_model.bin", "pytorch_model.bin.index.json"] {
        if source.has(&format!("{folder}{pickled}"))? {
            return Ok(Error::invalid(format!(
                "{folder}{FILE_NAME} is missing, and {pickled} is never loaded, since pickled weights \
                 can run any code. If you trust them, load the model in transformers or \
                 sentence-transformers, and call its `save_pretrained` with a new folder"
            )));
        }
    }
    Ok(Error::invalid(format!("{folder}{FILE_NAME} is missing, and no other format is read")))
}
