#!/bin/sh
# Install a lock file into /opt/venv, less the parts that Slideline never loads: install.sh UV LOCK_FILE
set -eu
if [ -f /run/secrets/ca ]; then export SSL_CERT_FILE=/run/secrets/ca; fi
started=$(mktemp)
"$1" pip install --quiet --no-cache --no-deps --python /opt/venv/bin/python --requirement "$2"

cd /opt/venv/lib/python3.*/site-packages
find . -type d -name tests -prune -exec rm -r {} +
rm -rf tensorflow/include pyarrow/include pyarrow/src openvino/include cv2/data/*.xml
# Networks are ONNX files, and OpenVINO runs them on the CPU only.
for part in intel_gpu_plugin intel_npu tensorflow pytorch paddle jax gguf; do
  rm -f openvino/libs/libopenvino_"$part"*
done
rm -rf openvino/libs/cache.json skimage/data/*.png skimage/data/*.np?
# Only the codecs that a TIFF or PNG file can use.
if [ -d imagecodecs ]; then
  used='shared|shared_cython|imcd|ccitt|deflate|jpeg2k|jpeg8|jpegsof3|jpegxl|jpegxr|lerc|ljpeg|lzma|png|webp|zlib|zstd'
  find imagecodecs -regextype posix-extended -name '_*.so' ! -regex ".*/_($used)\..*" -delete
  needed=$(ldd imagecodecs/*.so)
  for library in imagecodecs.libs/*; do
    case $needed in *"${library##*/}"*) ;; *) rm "$library" ;; esac
  done
fi
# Tables are local Parquet files.
for part in flight s3 gcs azure; do
  rm -f pyarrow/libarrow_"$part"* pyarrow/libarrow_python_"$part"* pyarrow/_"$part"*.so
done

find . -name '*.py' -newer "$started" -print0 |
  xargs -0 -r -n 500 -P "$(nproc)" python -m compileall -q --invalidation-mode unchecked-hash
rm -rf "$started" /tmp/uv-*
