# Values that YAML libraries disagree on. Each must mean to kubectl after `inject` what it meant before.
apiVersion: v1
kind: Pod
metadata:
  name: scalars
  annotations: {"on": "a", "n": "b", "1": "c", "null": "d", "0x1": "e"}
spec:
  hostNetwork: no
  enableServiceLinks: Off
  hostPID: yes
  containers:
    - &base
      name: first
      image: example/old:1.10
      args: ["yes", "y", "N", "on", "0644", "089", "1e3", "1_000", "0x1F", "0o17", "0b1", "1.10", ".5", "+1", ".inf", "~"]
      command: ["", " lead", "trail ", "null", "2001-01-01", "2001-01-01T00:00:00Z", "12:30", "<<", "=", "-", "? a", "é\u2028\t\e"]
      env:
        - {name: TAGGED, value: !!str 123}
        - {name: MARKS, value: "a: b # c"}
        - {name: CARRIAGE, value: "a\r\nb\n"}
        - {name: INDENTED, value: "  a\n b\n\n"}
        - {name: LONG, value: "one  two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"}
        - name: SCRIPT
          value: |
            ---
            # No comment.
              indented
        - name: FOLDED
          value: >-
            one
            two
      resources:
        limits: {cpu: 0.5, memory: 1e9, ephemeral-storage: 1_000_000}
    - <<: *base
      name: second
      args: [é, 2001-01-01, 12:30, 1.2.3, infinity, nan, yEs, nULL, tRue, &hash 123e4567, *hash, 0e12345, 1e, _1, 0x, 0b2]
      command: [0xFFFFFFFFFFFFFFFFFFFF, 1-2, +, ., 1.e, 0o9, Inf, -inf, 5m]
  volumes:
    - {name: octal, secret: {secretName: a, defaultMode: 0644}}
    - {name: modern, secret: {secretName: a, defaultMode: 0o400}}
    - {name: hex, secret: {secretName: a, defaultMode: 0x1A4}}
    - {name: empty, emptyDir: {}}
    - {name: absent, emptyDir: }
