use std::{fs, path::Path, process::Command};
use stillpoint_formats::{Tensors, write_npy};

#[test]
fn numpy_reads_exported_array() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exported.npy");
    for (shape, expected) in
        [(&[2, 2][..], "float32 [[0.5, -1.0], [2.0, 3.0]]"), (&[4], "float32 [0.5, -1.0, 2.0, 3.0]")]
    {
        fs::write(&path, write_npy(&[0.5, -1.0, 2.0, 3.0], shape)).unwrap();
        let script = "import sys, numpy; values = numpy.load(sys.argv[1]); print(values.dtype, values.tolist())";
        let output = Command::new("python").args(["-c", script]).arg(&path).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
    }
}

#[test]
fn safetensors_library_reads_exported_weights() {
    let tensors = [("kernel".into(), vec![1, 2], vec![1.5, -2.0]), ("bias \"0\"".into(), vec![1], vec![3.0])];
    let file = Tensors { tensors: tensors.to_vec(), metadata: [("model".into(), "v1".into())].into() }.write();
    let loaded = safetensors::SafeTensors::deserialize(&file).unwrap();
    for (name, shape, values) in &tensors {
        let tensor = loaded.tensor(name).unwrap();
        assert_eq!((tensor.dtype(), tensor.shape()), (safetensors::Dtype::F32, &shape[..]));
        assert_eq!(tensor.data(), bytemuck::cast_slice::<f32, u8>(values));
    }
    let (_, header) = safetensors::SafeTensors::read_metadata(&file).unwrap();
    assert_eq!(header.metadata().as_ref().unwrap()["model"], "v1");
}
