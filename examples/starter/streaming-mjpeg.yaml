# FFmpeg encodes half a second of each stream as Motion JPEG. Debian packages: ffmpeg.
defaults:
  image: mjpeg
  category: streaming
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      for stream in $(seq "$STREAMS"); do set -- "$@" -map 0 -c:v mjpeg -f matroska "$stream.mkv"; done
      ffmpeg -v error -nostdin -f lavfi -i "testsrc2=size=$FRAME:rate=30:duration=0.5" "$@"
      rm ./*.mkv

tasks:
  - {name: mjpeg-1, params: {streams: 1, frame_pixels: 57600}, env: {STREAMS: "1", FRAME: "320x180"}}
  - {name: mjpeg-2, params: {streams: 4, frame_pixels: 57600}, env: {STREAMS: "4", FRAME: "320x180"}}
  - {name: mjpeg-3, params: {streams: 8, frame_pixels: 57600}, env: {STREAMS: "8", FRAME: "320x180"}}
  - {name: mjpeg-4, params: {streams: 2, frame_pixels: 102240}, env: {STREAMS: "2", FRAME: "426x240"}}
  - {name: mjpeg-5, params: {streams: 8, frame_pixels: 102240}, env: {STREAMS: "8", FRAME: "426x240"}}
  - {name: mjpeg-6, params: {streams: 1, frame_pixels: 230400}, env: {STREAMS: "1", FRAME: "640x360"}}
  - {name: mjpeg-7, params: {streams: 4, frame_pixels: 230400}, env: {STREAMS: "4", FRAME: "640x360"}}
  - {name: mjpeg-8, params: {streams: 1, frame_pixels: 409920}, env: {STREAMS: "1", FRAME: "854x480"}}
  - {name: mjpeg-9, params: {streams: 2, frame_pixels: 409920}, env: {STREAMS: "2", FRAME: "854x480"}}
  - {name: mjpeg-10, params: {streams: 8, frame_pixels: 409920}, env: {STREAMS: "8", FRAME: "854x480"}}
  - {name: mjpeg-11, params: {streams: 2, frame_pixels: 921600}, env: {STREAMS: "2", FRAME: "1280x720"}}
  - {name: mjpeg-12, params: {streams: 4, frame_pixels: 921600}, env: {STREAMS: "4", FRAME: "1280x720"}}
  - {name: mjpeg-13, params: {streams: 1, frame_pixels: 2073600}, env: {STREAMS: "1", FRAME: "1920x1080"}}
  - {name: mjpeg-14, params: {streams: 4, frame_pixels: 2073600}, env: {STREAMS: "4", FRAME: "1920x1080"}}
  - {name: mjpeg-15, params: {streams: 1, frame_pixels: 3686400}, env: {STREAMS: "1", FRAME: "2560x1440"}}
  - {name: mjpeg-16, params: {streams: 1, frame_pixels: 8294400}, env: {STREAMS: "1", FRAME: "3840x2160"}}
