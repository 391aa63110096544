//! A call's arguments, from Python objects to JSON and back. Python's `json` would do the same, but
//! would add half as much again to the time of a small call.

use guardrails_gate::plain_name;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde_json::{Map, Number, Value};

/// As for JSON text. It also ends a value that contains itself.
const MAX_DEPTH: usize = 127;

/// Reads arguments that are given by name or as JSON text, in at most about `limit` bytes. The error
/// is for the model, and repeats no value.
pub fn read(arguments: &Bound<'_, PyAny>, limit: usize) -> Result<Value, String> {
    if arguments.is_none() {
        return Ok(Map::new().into());
    }
    let too_large = || format!("its arguments are over {limit} bytes");
    if let Ok(text) = arguments.cast::<PyString>() {
        let text = text.to_str().map_err(|_| "its arguments hold half of a surrogate pair")?;
        if text.len() > limit {
            return Err(too_large());
        }
        return serde_json::from_str(text)
            .map_err(|error| format!("its arguments are not valid JSON ({error})"));
    }
    let mut reader = Reader { room: Some(limit), field: String::new() };
    reader.value(arguments, 0).ok_or_else(|| match reader.room {
        None => too_large(),
        Some(_) => format!(
            "argument `{}` is invalid: JSON cannot hold its value",
            plain_name(&reader.field)
        ),
    })
}

struct Reader {
    /// How many more bytes fit, unless too many were read.
    room: Option<usize>,
    /// The outermost field that could not be read.
    field: String,
}

impl Reader {
    fn value(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> Option<Value> {
        self.count(1).filter(|()| depth <= MAX_DEPTH)?;
        Some(if let Ok(text) = object.cast::<PyString>() {
            self.text(text)?.into()
        } else if let Ok(fields) = object.cast::<PyDict>() {
            self.fields(fields, depth)?.into()
        } else if let Ok(flag) = object.cast::<PyBool>() {
            flag.is_true().into()
        } else if object.is_instance_of::<PyInt>() {
            let large = || object.str().ok()?.to_str().ok()?.parse().ok();
            object.extract::<i64>().ok().map(Number::from).or_else(large)?.into()
        } else if let Ok(number) = object.cast::<PyFloat>() {
            Number::from_f64(number.value())?.into()
        } else if object.is_none() {
            Value::Null
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            let items = object.try_iter().ok()?.map(|item| self.value(&item.ok()?, depth + 1));
            items.collect::<Option<_>>()?
        } else {
            let encoding = object.py().import("mcp_guardrails_kit._encoding").ok()?;
            self.value(&encoding.call_method1("plain", (object,)).ok()?, depth + 1)?
        })
    }

    fn fields(&mut self, given: &Bound<'_, PyDict>, depth: usize) -> Option<Map<String, Value>> {
        let mut fields = Map::new();
        // A copy, since Python code may run meanwhile and change it.
        for (name, value) in given.copy().ok()? {
            let name = self.text(&name.str().ok()?)?;
            let Some(value) = self.value(&value, depth + 1) else {
                self.field = name;
                return None;
            };
            fields.insert(name, value);
        }
        Some(fields)
    }

    fn text(&mut self, text: &Bound<'_, PyString>) -> Option<String> {
        let text = text.to_str().ok()?;
        self.count(text.len()).map(|()| text.into())
    }

    fn count(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room?.checked_sub(bytes);
        self.room.map(drop)
    }
}

/// The arguments as new Python objects.
pub fn write<'py>(py: Python<'py>, arguments: &Value) -> PyResult<Bound<'py, PyDict>> {
    let written = PyDict::new(py);
    for (name, value) in arguments.as_object().into_iter().flatten() {
        let value = object(py, value).map_err(|_| {
            let name = plain_name(name);
            PyValueError::new_err(format!(
                "argument `{name}` is invalid: Python cannot hold its number"
            ))
        })?;
        written.set_item(name, value)?;
    }
    Ok(written)
}

fn object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::String(text) => text.into_bound_py_any(py),
        Value::Number(it) => number(py, it),
        Value::Array(items) => items
            .iter()
            .map(|item| object(py, item))
            .collect::<PyResult<Vec<_>>>()?
            .into_bound_py_any(py),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| Ok((name, object(py, field)?)));
            Ok(fields.collect::<PyResult<Vec<_>>>()?.into_py_dict(py)?.into_any())
        }
    }
}

/// Fails rather than give a tool zero or infinity for a number that is neither.
fn number<'py>(py: Python<'py>, number: &Number) -> PyResult<Bound<'py, PyAny>> {
    let digits = number.as_str();
    if let Some(small) = number.as_i64() {
        return small.into_bound_py_any(py);
    }
    if !digits.contains(['.', 'e', 'E']) {
        return py.get_type::<PyInt>().call1((digits,));
    }
    let is_zero =
        digits.bytes().take_while(|it| !b"eE".contains(it)).all(|it| b"-0.".contains(&it));
    let float = number.as_f64().filter(|&float| (float == 0.0) == is_zero);
    float.ok_or_else(|| PyValueError::new_err("out of range"))?.into_bound_py_any(py)
}
