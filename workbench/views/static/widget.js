export default {
  render({ model, el: parent }) {
    const waiting = new Map();
    const onAnswer = ({ id, result, error }) => {
      const [resolve, reject] = waiting.get(id) ?? [];
      waiting.delete(id);
      if (error) reject?.(new Error(error));
      else resolve?.(JSON.parse(result));
    };
    const ask = (method, ...args) =>
      new Promise((...settle) => {
        const id = Math.random().toString(36); // several views of one widget share its messages
        waiting.set(id, settle);
        model.send({ id, method, arguments: JSON.stringify(args) });
      });
    const report = (values) => {
      for (const [name, value] of Object.entries(values)) model.set(name, value);
      model.save_changes();
    };
    model.on("msg:custom", onAnswer);
    mount(parent, model.get("_view"), JSON.parse(model.get("_start")), ask, report);
    return () => model.off("msg:custom", onAnswer);
  },
};
