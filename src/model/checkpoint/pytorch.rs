//! Locates the tensors in a file that `torch.save` wrote, in the zip format or the legacy one.

use std::collections::HashMap;
use std::io::Cursor;
use std::ops::Range;

use super::layout::Layout;
use super::pickle::{Object, ObjectId, Pickle};
use crate::error::{Result, bail, invalid};
use crate::model::tensor::FloatType;

/// Each storage's key, and its bytes in the file.
type Storages = HashMap<String, Range<usize>>;

/// The pickled magic number that starts the legacy format.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const REBUILD_TENSOR: [&str; 2] =
    ["torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"];
const REBUILD_PARAMETER: &str = "torch._utils._rebuild_parameter";

pub fn list_tensors(bytes: &[u8]) -> Result<Vec<(String, Layout)>> {
    let (pickle, storages) = if bytes.starts_with(b"PK") {
        parse_zip(bytes)?
    } else if memchr::memmem::find(&bytes[..bytes.len().min(32)], LEGACY_MAGIC).is_some() {
        parse_legacy(bytes)?
    } else {
        bail!("it is not a PyTorch checkpoint");
    };
    let Object::Dictionary(items) = &pickle.objects[pickle.root] else {
        bail!("it does not contain a state dict");
    };
    let tensors = items.as_chunks().0.iter().map(|&[key, value]| {
        let name = pickle.get_text(key).ok_or_else(|| invalid!("a key is not a string"))?;
        let layout = locate_tensor(&pickle, value, &storages);
        Ok((name.to_owned(), layout.ok_or_else(|| invalid!("'{name}' is not a valid tensor"))?))
    });
    tensors.collect()
}

fn parse_state_dict(input: &mut &[u8]) -> Result<Pickle> {
    let pickle = Pickle::from_bytes(input)?;
    for object in &pickle.objects {
        if let Object::Global(name) = object
            && !REBUILD_TENSOR.contains(&&**name)
            && ![REBUILD_PARAMETER, "collections.OrderedDict"].contains(&&**name)
            && get_element_bytes(name).is_none()
        {
            bail!("its pickle refers to {name:.200}, which is not part of a plain state dict");
        }
    }
    Ok(pickle)
}

fn parse_zip(bytes: &[u8]) -> Result<(Pickle, Storages)> {
    let mut archive =
        zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| invalid!("{error}"))?;
    let (mut pickle, mut storages) = (None, Storages::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| invalid!("{error}"))?;
        let path = String::from_utf8_lossy(entry.name_raw());
        if entry.compression() != zip::CompressionMethod::Stored {
            bail!("its entry {path} is compressed, which torch.save never does");
        }
        let start = entry.data_start().unwrap_or(u64::MAX) as usize;
        let range = start..start.saturating_add(entry.size() as usize);
        let mut content =
            bytes.get(range.clone()).ok_or_else(|| invalid!("{path} is truncated"))?;
        // All entries are in one directory, whose name varies.
        match path.split_once('/').map_or("", |(_, name)| name) {
            "data.pkl" => pickle = Some(parse_state_dict(&mut content)?),
            "byteorder" if content != b"little" => bail!("its byteorder is not little-endian"),
            name => storages.extend(name.strip_prefix("data/").map(|key| (key.to_owned(), range))),
        }
    }
    Ok((pickle.ok_or_else(|| invalid!("it has no data.pkl"))?, storages))
}

/// Five pickles, then each storage as its element count and its elements.
fn parse_legacy(bytes: &[u8]) -> Result<(Pickle, Storages)> {
    let mut input = bytes;
    // The magic number, the format version and a description of the system.
    for _ in 0..3 {
        Pickle::from_bytes(&mut input)?;
    }
    let (pickle, keys) = (parse_state_dict(&mut input)?, Pickle::from_bytes(&mut input)?);
    let types: HashMap<_, _> =
        (0..pickle.objects.len()).filter_map(|id| parse_storage_reference(&pickle, id)).collect();
    let locate_storage = |&key: &ObjectId| {
        let key = keys.get_text(key)?;
        let element_count = u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?) as usize;
        let start = bytes.len() - input.len();
        let content =
            input.split_off(..element_count.checked_mul(get_element_bytes(types.get(key)?)?)?)?;
        Some((key.to_owned(), start..start + content.len()))
    };
    let storages =
        keys.get_sequence(keys.root).and_then(|it| it.iter().map(locate_storage).collect());
    Ok((pickle, storages.ok_or_else(|| invalid!("its storages are truncated or invalid"))?))
}

/// The key and the type of a storage.
fn parse_storage_reference(pickle: &Pickle, id: ObjectId) -> Option<(&str, &str)> {
    let Object::PersistentId(fields) = pickle.objects[id] else { return None };
    let [_, storage_type, key, _device, _element_count, view @ ..] = pickle.get_sequence(fields)?
    else {
        return None;
    };
    // PyTorch has not written views of storages since version 0.4.
    if view.iter().any(|&view| !matches!(pickle.objects[view], Object::None)) {
        return None;
    }
    Some((pickle.get_text(*key)?, pickle.get_text(*storage_type)?))
}

fn get_element_bytes(storage_type: &str) -> Option<usize> {
    match storage_type.strip_prefix("torch.")?.strip_suffix("Storage")? {
        "Double" | "Long" => Some(8),
        "Float" | "Int" => Some(4),
        "Half" | "BFloat16" | "Short" => Some(2),
        "Char" | "Byte" | "Bool" => Some(1),
        _ => None,
    }
}

/// `None` unless `id` is a tensor whose elements all lie within its storage.
fn locate_tensor(pickle: &Pickle, id: ObjectId, storages: &Storages) -> Option<Layout> {
    let (function, arguments) = match pickle.get_call(id)? {
        (REBUILD_PARAMETER, arguments) => pickle.get_call(*arguments.first()?)?,
        call => call,
    };
    // A seventh argument would hold flags, such as lazy negation.
    let (&[storage, offset, shape, strides] | &[storage, offset, shape, strides, _, _]) = arguments
    else {
        return None;
    };
    let parse_sizes = |id| -> Option<Vec<usize>> {
        pickle.get_sequence(id)?.iter().map(|&item| pickle.get_size(item)).collect()
    };
    let (shape, strides) = (parse_sizes(shape)?, parse_sizes(strides)?);
    if !REBUILD_TENSOR.contains(&function) || shape.len() != strides.len() {
        return None;
    }
    let (key, storage_type) = parse_storage_reference(pickle, storage)?;
    let (storage, element_bytes) = (storages.get(key)?, get_element_bytes(storage_type)?);
    let mut element_span = usize::from(!shape.contains(&0));
    for (size, stride) in shape.iter().zip(&strides).filter(|_| !shape.contains(&0)) {
        element_span = element_span.checked_add((size - 1).checked_mul(*stride)?)?;
    }
    let start = storage.start.checked_add(pickle.get_size(offset)?.checked_mul(element_bytes)?)?;
    let end = start.checked_add(element_span.checked_mul(element_bytes)?)?;
    let float_type = match storage_type {
        "torch.FloatStorage" => Ok(FloatType::F32),
        "torch.HalfStorage" => Ok(FloatType::F16),
        "torch.BFloat16Storage" => Ok(FloatType::Bf16),
        other => Err(other.to_owned()),
    };
    let layout = Layout { byte_range: start..end, float_type, shape, strides: Some(strides) };
    (end <= storage.end).then_some(layout)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A legacy checkpoint with the tensor `w`: two floats from the second element of its storage.
    fn build_checkpoint() -> Vec<u8> {
        let state_dict = b"}U\x01wctorch._utils\n_rebuild_tensor\n\
            ((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x03tQK\x01K\x02\x85K\x01\x85tRs.";
        let keys = b"]U\x010a.";
        [LEGACY_MAGIC, b".N.N.", state_dict, keys, &3_u64.to_le_bytes(), &[0; 12]].concat()
    }

    #[test]
    fn a_tensor_is_located_in_its_storage() {
        let bytes = build_checkpoint();
        let [(name, layout)] = &list_tensors(&bytes).unwrap()[..] else { panic!() };
        assert_eq!((&**name, &layout.byte_range), ("w", &(bytes.len() - 8..bytes.len())));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::create_proptest_config() })]

        #[test]
        fn a_corrupt_checkpoint_is_refused_or_stays_within_the_file(
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut bytes = build_checkpoint();
            edits.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
            for (_, layout) in list_tensors(&bytes).unwrap_or_default() {
                prop_assert!(bytes.get(layout.byte_range).is_some());
            }
        }
    }
}
