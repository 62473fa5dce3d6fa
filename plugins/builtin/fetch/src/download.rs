//! Reads a response's body, and undoes the compression that some servers apply although they are asked not to.

use std::io::{self, Read};

use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use toolcell_sdk::prelude::*;

const MAX_CODINGS: usize = 3;
/// A decoder holds its window in memory. HTTP allows zstd a quarter of this.
const MAX_ZSTD_WINDOW_BYTES: u64 = 32 << 20;

/// Unpacks at most the given number of bytes.
type Unpack = fn(&[u8], usize) -> io::Result<Vec<u8>>;

const CODINGS: [(&str, Unpack); 5] = [
    ("gzip", gzip),
    ("x-gzip", gzip),
    ("deflate", deflate),
    ("br", brotli),
    ("zstd", zstd),
];

/// The body, which may have at most `limit` bytes, both as it is sent and unpacked.
pub async fn whole(response: http::Response, limit: usize) -> Result<Vec<u8>> {
    let too_large = || Error::msg(format!("the response is larger than {limit} bytes"));
    let declared = response.header("content-length");
    if declared.and_then(|length| length.parse().ok()) > Some(limit as u64) {
        return Err(too_large());
    }
    let codings = codings(&response)?;
    let mut bytes = response.bytes_up_to(limit + 1).await?;
    if bytes.len() > limit {
        return Err(too_large());
    }
    for coding in codings {
        bytes = undo(coding, &bytes, limit + 1)?;
        if bytes.len() > limit {
            bail!("the response is larger than {limit} bytes once it is unpacked");
        }
    }
    Ok(bytes)
}

/// The body's first `limit` bytes.
pub async fn start(response: http::Response, limit: usize) -> Result<Vec<u8>> {
    let codings = codings(&response)?;
    let mut bytes = response.bytes_up_to(limit).await?;
    for coding in codings {
        bytes = undo(coding, &bytes, limit)?;
    }
    Ok(bytes)
}

/// The response's codings, in the order in which to undo them. Other words are passed over, as browsers do, since
/// servers write such things as `none` or `UTF-8` in this header.
fn codings(response: &http::Response) -> Result<Vec<(&'static str, Unpack)>> {
    let known = |word: &str| {
        let mut codings = CODINGS.into_iter();
        codings.find(|(name, _)| name.eq_ignore_ascii_case(word.trim()))
    };
    let mut codings: Vec<_> = response
        .headers()
        .filter(|(name, _)| *name == "content-encoding")
        .flat_map(|(_, value)| value.split(','))
        .filter_map(known)
        .collect();
    if codings.len() > MAX_CODINGS {
        bail!("the response is compressed more than {MAX_CODINGS} times over");
    }
    codings.reverse();
    Ok(codings)
}

fn undo((name, unpack): (&str, Unpack), packed: &[u8], limit: usize) -> Result<Vec<u8>> {
    if packed.is_empty() {
        return Ok(Vec::new());
    }
    unpack(packed, limit)
        .with_context(|| format!("the response is labelled as {name}, but cannot be unpacked"))
}

fn read(decoder: &mut dyn Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn gzip(packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    read(&mut MultiGzDecoder::new(packed), limit)
}

/// HTTP's `deflate` has zlib's header, but some servers leave that out.
fn deflate(packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    match *packed {
        [method, flags, ..]
            if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31) =>
        {
            read(&mut ZlibDecoder::new(packed), limit)
        }
        _ => read(&mut DeflateDecoder::new(packed), limit),
    }
}

fn brotli(packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut decoder = Decompressor::new(packed, 4096);
    // This extension is no part of HTTP's `br`, and lets a few bytes ask for a gigabyte of memory.
    decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    read(&mut decoder, limit)
}

/// A body may have several frames, and the decoder reads only one.
fn zstd(mut packed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while !packed.is_empty() && bytes.len() < limit {
        match StreamingDecoder::new_with_max_window_size(&mut packed, MAX_ZSTD_WINDOW_BYTES) {
            Ok(mut frame) => {
                bytes.extend(read(&mut frame, limit - bytes.len())?);
                let stated = frame.decoder.get_checksum_from_data();
                let is_whole = bytes.len() < limit;
                if is_whole && stated.is_some() && stated != frame.decoder.get_calculated_checksum()
                {
                    return Err(io::Error::other("its checksum is wrong"));
                }
            }
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let rest = packed.get(length as usize..);
                packed = rest.ok_or(io::ErrorKind::UnexpectedEof)?;
            }
            Err(error) => return Err(io::Error::other(error.to_string())),
        }
    }
    Ok(bytes)
}
