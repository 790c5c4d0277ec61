# This host's monitor. Every key is in /usr/share/doc/snug/docs/configuration.md.
monitor:
  # Hosts of one type are taken to be equally fast. The default is named after the processor.
  # type: epyc

  # What tasks and rules can ask for.
  # labels: {rack: a}

  # Watts at evenly spaced CPU loads, from idle to full.
  # power: [120, 400]

  # With no driver, the monitor only measures.
  # drivers:
  #   process: {}
  #   router: {}
  #   libvirt:
  #     bridge: br0
  #     address: qemu+tls://this-host/system
  #     images:
  #       debian: {disk: /var/lib/libvirt/images/debian.qcow2, user: debian}
