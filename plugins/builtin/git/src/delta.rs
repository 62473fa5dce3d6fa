//! Applies one of a pack's deltas: a list of pieces, each copied from the base or given in place.

/// A number in groups of seven bits, the lowest first.
fn size(rest: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = rest.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}

/// A number of `bytes` bytes, the lowest first, of which only those with a bit in `present` are written.
fn sparse_number(rest: &mut &[u8], present: u8, bytes: u8) -> Option<usize> {
    let mut written = (0..bytes).filter(|at| present >> at & 1 == 1);
    written.try_fold(0, |sum, at| {
        Some(sum | usize::from(*rest.split_off_first()?) << (8 * at))
    })
}

/// The size of what the delta makes.
pub fn result_size(mut delta: &[u8]) -> Option<u64> {
    size(&mut delta).and_then(|_| size(&mut delta))
}

/// None if the delta is damaged.
pub fn apply(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    size(&mut delta).filter(|size| *size == base.len() as u64)?;
    let size = usize::try_from(size(&mut delta)?).ok()?;
    let mut result = Vec::with_capacity(size);
    while let Some(&command) = delta.split_off_first() {
        let piece = if command & 0x80 == 0 {
            delta.split_off(..usize::from(command))?
        } else {
            let start = sparse_number(&mut delta, command, 4)?;
            let length = sparse_number(&mut delta, command >> 4, 3)?;
            base.get(start..)?
                .get(..if length == 0 { 0x10000 } else { length })?
        };
        if piece.len() > size - result.len() {
            return None;
        }
        result.extend_from_slice(piece);
    }
    (result.len() == size).then_some(result)
}
