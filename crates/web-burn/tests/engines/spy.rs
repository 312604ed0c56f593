//! Spies on WebGPU methods.

use js_sys::{Function, Reflect};
use wasm_bindgen::JsValue;

/// Patches a prototype method and counts its calls. Restores the original on drop.
pub struct Spy(JsValue);

impl Spy {
    /// Counts calls without changing their behaviour.
    pub fn observe(class_name: &str, method_name: &str) -> Self {
        Self::replace(class_name, method_name, "return original.apply(this, args)")
    }

    /// Replaces the method with `body`: JavaScript with `this`, `args` and `original` in scope.
    pub fn replace(class_name: &str, method_name: &str, body: &str) -> Self {
        let install_script = format!(
            "const original = {class_name}.prototype.{method_name};
             const spy = {{ calls: 0, restore() {{ {class_name}.prototype.{method_name} = original; }} }};
             {class_name}.prototype.{method_name} = function (...args) {{ spy.calls += 1; {body} }};
             return spy;"
        );
        Self(Function::new_no_args(&install_script).call0(&JsValue::NULL).unwrap())
    }

    /// Calls since the spy was installed.
    pub fn call_count(&self) -> usize {
        get_property(&self.0, "calls").as_f64().unwrap() as usize
    }
}

impl Drop for Spy {
    fn drop(&mut self) {
        Function::from(get_property(&self.0, "restore")).call0(&JsValue::NULL).unwrap();
    }
}

/// Returns `object[name]`.
pub fn get_property(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap()
}
