const [view, start, chunks] = JSON.parse(document.getElementById("data").textContent);
const unpacked = {};
mount(document.body, view, await unpack(start).json(), async (...question) => {
  const key = question.join("/");
  const name = key.slice(0, -2);
  return (await (unpacked[name] ??= unpack(chunks[name]).json()))[key];
});
